// What a field's numbers or columns stand for, where its files say.
#ifndef SHARDFEED_SERVER_DATASET_FIELD_LABELS_H_
#define SHARDFEED_SERVER_DATASET_FIELD_LABELS_H_

#include <vector>

#include "absl/status/status.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field/field.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// Refuses a field whose files give one number or column different meanings: by an enumeration, AnnData's categories or
// genes, 10x's features, or pandas' column names. Adds the names to its attributes as `labels`, if they fit in `room`.
absl::Status CheckLabels(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects, Field& field,
                         uint64_t& room);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_LABELS_H_
