#ifndef SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_
#define SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_

#include <grpcpp/grpcpp.h>

#include "server/rpc/gate.h"
#include "server/stream/feed.h"
#include "server/stream/job/load.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed::server {

// Translates the catalog and the registry for gRPC.
class AdminService final : public v1::Admin::Service {
 public:
  AdminService(Gate& gate, const Feed& feed, const Load& load) : gate_(gate), feed_(feed), load_(load) {}

  grpc::Status ListDatasets(grpc::ServerContext* context, const v1::ListDatasetsRequest* request,
                            v1::ListDatasetsResponse* response) override;
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override;

 private:
  Gate& gate_;
  const Feed& feed_;
  const Load& load_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_
