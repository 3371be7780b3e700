#ifndef SHARDFEED_CLIENT_CLI_ADMIN_CALL_H_
#define SHARDFEED_CLIENT_CLI_ADMIN_CALL_H_

#include "absl/status/status.h"
#include "client/replicas/connection.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed {

template <typename Request, typename Response>
absl::Status CallAdmin(Connection& connection,
                       grpc::Status (v1::Admin::Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                       const Request& request, Response& response) {
  return connection.Call([&](const Channel& channel) {
    grpc::ClientContext context;
    channel.Authorize(context);
    return Outcome::Of((v1::Admin::Stub(channel.grpc).*method)(&context, request, &response), context);
  });
}

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_ADMIN_CALL_H_
