#ifndef SHARDFEED_SERVER_DATASET_FIELD_DEFAULT_FIELDS_H_
#define SHARDFEED_SERVER_DATASET_FIELD_DEFAULT_FIELDS_H_

#include <span>

#include "absl/status/status.h"
#include "server/dataset/dataset_config.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

// Fills in the layout and the fields that `config` leaves out, where the files make them obvious. If they do not, the
// error gives the choices.
absl::Status CompleteConfig(FileSet& set, std::span<const Shard* const> files, DatasetConfig& config);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_DEFAULT_FIELDS_H_
