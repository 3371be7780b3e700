#ifndef SHARDFEED_CLIENT_CLI_RANK_VARIABLES_H_
#define SHARDFEED_CLIENT_CLI_RANK_VARIABLES_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/launch.h"

namespace shardfeed {

// Variables to set, or with no value to remove.
using Variables = std::map<std::string, std::optional<std::string>>;

// For each of this node's ranks: torchrun's and ours. It checks the options.
absl::StatusOr<std::vector<Variables>> RankVariables(const LaunchOptions& options);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RANK_VARIABLES_H_
