#ifndef SHARDFEED_SERVER_RPC_GRPC_STATUS_H_
#define SHARDFEED_SERVER_RPC_GRPC_STATUS_H_

#include <grpcpp/grpcpp.h>

#include "absl/status/status.h"

namespace shardfeed::server {

// The one place where an error becomes a gRPC status. Any but Cancelled is logged, and marked as the daemon's own.
grpc::Status ToGrpc(grpc::ServerContext& context, const absl::Status& status);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_GRPC_STATUS_H_
