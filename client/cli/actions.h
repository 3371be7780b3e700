// What an admin has every replica do. Each goes on with the others if one fails, and returns the first error.
#ifndef SHARDFEED_CLIENT_CLI_ACTIONS_H_
#define SHARDFEED_CLIENT_CLI_ACTIONS_H_

#include <optional>
#include <string>

#include "shardfeed/client.h"

namespace shardfeed {

// Fetches the view's fields into the disk caches, and prints the progress.
absl::Status WarmCaches(const ClientOptions& client, const StreamOptions& options);

struct JobToCancel {
  std::string name;
  std::optional<std::string> run;
  std::optional<std::string> token;  // Its name.
};

absl::Status CancelJob(const ClientOptions& client, const JobToCancel& job);

// Returns once each daemon has opened its datasets again.
absl::Status ReloadDaemons(const ClientOptions& client);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_ACTIONS_H_
