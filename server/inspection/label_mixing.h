#ifndef SHARDFEED_SERVER_INSPECTION_LABEL_MIXING_H_
#define SHARDFEED_SERVER_INSPECTION_LABEL_MIXING_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/dataset/dataset.h"

namespace shardfeed::server {

// How many of a label's values a batch holds under the dataset's shuffle and under a full one, as a sentence. If that
// is poor, it is a warning with the shuffle_bytes that mends it. Nothing if the dataset is fully shuffled anyway, has
// no field with a label's name, or would have to be fetched or expanded for it.
absl::StatusOr<std::optional<std::string>> DescribeLabelMixing(const Dataset& dataset);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_INSPECTION_LABEL_MIXING_H_
