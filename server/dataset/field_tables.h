// The parts of a field that come from its files' contents. They are cached with each file's index.
#ifndef SHARDFEED_SERVER_DATASET_FIELD_TABLES_H_
#define SHARDFEED_SERVER_DATASET_FIELD_TABLES_H_

#include <vector>

#include "absl/status/status.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// Sets `slices`, `starts` and `rows` from the offsets or lengths that `config` names.
absl::Status ReadSlices(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects, Field& field);

// Sets `longest_value` and the heap tables, if any column has variable-length values.
absl::Status MeasureHeapValues(IndexStore& store, Field& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_TABLES_H_
