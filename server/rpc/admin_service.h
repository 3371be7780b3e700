#ifndef SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_
#define SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_

#include <grpcpp/grpcpp.h>

#include "server/rpc/gate.h"
#include "server/rpc/server.h"
#include "server/stream/feed.h"
#include "server/stream/job/load.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed::server {

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(Gate& gate, Feed& feed, const Load& load, Reloader reload)
      : gate_(gate), feed_(feed), load_(load), reload_(std::move(reload)) {}

  grpc::Status ListDatasets(grpc::ServerContext* context, const v1::ListDatasetsRequest* request,
                            v1::ListDatasetsResponse* response) override;
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override;
  grpc::Status CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override;
  grpc::Status Reload(grpc::ServerContext* context, const v1::ReloadRequest* request,
                      v1::ReloadResponse* response) override;

 private:
  Gate& gate_;
  Feed& feed_;
  const Load& load_;
  const Reloader reload_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_
