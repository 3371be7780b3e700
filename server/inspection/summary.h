#ifndef SHARDFEED_SERVER_INSPECTION_SUMMARY_H_
#define SHARDFEED_SERVER_INSPECTION_SUMMARY_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/dataset/dataset.h"

namespace shardfeed::server {

struct DatasetSummary {
  std::string line;  // Such as "60,000 samples in 5 files (45.0 MiB decoded), as rows".
  std::optional<std::string> warning;
};

// Fails if the dataset can't be streamed as it is configured.
absl::StatusOr<DatasetSummary> Summarize(const std::shared_ptr<const Dataset>& dataset);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_INSPECTION_SUMMARY_H_
