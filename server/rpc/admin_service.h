#ifndef SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_
#define SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_

#include <grpcpp/grpcpp.h>

#include "server/batch/bands.h"
#include "server/catalog/catalog.h"
#include "server/stream/registry.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed::server {

// Translates the catalog and the registry for gRPC.
class AdminService final : public v1::Admin::Service {
 public:
  AdminService(const Machinery& machinery, const Catalog& catalog, Registry& registry)
      : machinery_(machinery), catalog_(catalog), registry_(registry) {}

  grpc::Status ListDatasets(grpc::ServerContext* context, const v1::ListDatasetsRequest* request,
                            v1::ListDatasetsResponse* response) override;
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override;

 private:
  const Machinery machinery_;
  const Catalog& catalog_;
  Registry& registry_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_ADMIN_SERVICE_H_
