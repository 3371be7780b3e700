#ifndef SHARDFEED_CLIENT_CLI_DATASETS_H_
#define SHARDFEED_CLIENT_CLI_DATASETS_H_

#include "shardfeed/client.h"

namespace shardfeed {

absl::Status PrintDatasets(const ClientOptions& options);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_DATASETS_H_
