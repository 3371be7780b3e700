#ifndef SHARDFEED_SERVER_RPC_REFLECTION_SERVICE_H_
#define SHARDFEED_SERVER_RPC_REFLECTION_SERVICE_H_

#include <atomic>
#include <string>
#include <vector>

#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "server/rpc/gate.h"

namespace shardfeed::server {

// gRPC's own reflection can't be put behind tokens, except under TLS.
class ReflectionService final : public grpc::reflection::v1alpha::ServerReflection::Service {
 public:
  using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
  using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

  ReflectionService(Gate& gate, std::vector<std::string> services) : gate_(gate), services_(std::move(services)) {}

  grpc::Status ServerReflectionInfo(grpc::ServerContext* context,
                                    grpc::ServerReaderWriter<Response, Request>* stream) override;

 private:
  Response Answer(const Request& request) const;

  Gate& gate_;
  const std::vector<std::string> services_;
  std::atomic<int> calls_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_REFLECTION_SERVICE_H_
