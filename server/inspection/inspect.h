#ifndef SHARDFEED_SERVER_INSPECTION_INSPECT_H_
#define SHARDFEED_SERVER_INSPECTION_INSPECT_H_

#include <ostream>

#include "absl/status/status.h"
#include "server/dataset/dataset_config.h"
#include "server/inspection/indexing.h"

namespace shardfeed::server {

// Prints what the files of `config` hold, as comments, and a configuration that has been seen to open them. All of the
// output is valid TOML. Fields that `config` names are kept.
absl::Status Inspect(const DatasetConfig& config, bool list_all, Indexing& indexing, std::ostream& out);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_INSPECTION_INSPECT_H_
