#ifndef SHARDFEED_SERVER_DATASET_FIELD_DEFAULT_FIELDS_H_
#define SHARDFEED_SERVER_DATASET_FIELD_DEFAULT_FIELDS_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/dataset/dataset_config.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

// Fills in the layout and the fields that `config` leaves out, where the files make them obvious. If they do not, the
// error gives the choices. The result is whether a convention has made them other than the files' arrays.
absl::StatusOr<bool> CompleteConfig(FileSet& set, std::span<const Shard* const> files, DatasetConfig& config);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_DEFAULT_FIELDS_H_
