#ifndef SHARDFEED_CLIENT_CLI_WARM_H_
#define SHARDFEED_CLIENT_CLI_WARM_H_

#include "absl/status/status.h"
#include "shardfeed/client.h"

namespace shardfeed {

// Has every replica fill its disk cache. Only the dataset and the view of `options` count.
absl::Status WarmCaches(const ClientOptions& client_options, const StreamOptions& options);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_WARM_H_
