#ifndef SHARDFEED_CLIENT_CLI_STATUS_H_
#define SHARDFEED_CLIENT_CLI_STATUS_H_

#include <optional>
#include <string>

#include "shardfeed/client.h"

namespace shardfeed {

struct StatusOptions {
  std::optional<std::string> job;
  bool all = false;  // Every stream and every job that has ended, however many.
  bool json = false;
  bool watch = false;
};

// Of all replicas together.
absl::Status PrintStatus(const ClientOptions& client, const StatusOptions& options);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_STATUS_H_
