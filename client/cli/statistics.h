#ifndef SHARDFEED_CLIENT_CLI_STATISTICS_H_
#define SHARDFEED_CLIENT_CLI_STATISTICS_H_

#include <string>

#include "absl/status/status.h"
#include "shardfeed/client.h"

namespace shardfeed {

// As a table, or as the daemon's message in JSON.
absl::Status PrintStatistics(const ClientOptions& client_options, const StreamOptions& options,
                             const std::string& field, bool as_json);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_STATISTICS_H_
