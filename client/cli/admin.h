// The commands that show what a daemon serves, and to whom.
#ifndef SHARDFEED_CLIENT_CLI_ADMIN_H_
#define SHARDFEED_CLIENT_CLI_ADMIN_H_

#include "absl/status/status.h"
#include "shardfeed/client.h"

namespace shardfeed {

absl::Status PrintDatasets(const ClientOptions& options);

// With `watch` it prints again every second, until the process is ended.
absl::Status PrintStatus(const ClientOptions& options, bool watch);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_ADMIN_H_
