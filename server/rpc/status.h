// What a caller may see of the catalog and the registry, as messages.
#ifndef SHARDFEED_SERVER_RPC_STATUS_H_
#define SHARDFEED_SERVER_RPC_STATUS_H_

#include "absl/status/statusor.h"
#include "server/stream/feed.h"
#include "server/stream/job/load.h"
#include "shardfeed/v1/admin.pb.h"

namespace shardfeed::server {

v1::ListDatasetsResponse DatasetsFor(const Feed& feed, const Caller& caller);
absl::StatusOr<v1::GetStatusResponse> StatusFor(const Feed& feed, const Load& load, const Caller& caller,
                                                const v1::GetStatusRequest& request);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_STATUS_H_
