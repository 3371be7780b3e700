#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include "common/address.h"
#include "common/status.h"
#include "common/text.h"
#include "server/rpc/admin_service.h"
#include "server/rpc/feed_service.h"
#include "server/rpc/listen_address.h"
#include "server/rpc/rendezvous_service.h"

namespace shardfeed::server {
namespace {

class GrpcServer : public Server {
 public:
  GrpcServer(Address address, const Machinery& machinery, const Catalog& catalog)
      : address_(std::move(address)),
        slot_socket_(address_),
        feed_(machinery, catalog, registry_),
        feed_service_(feed_, registry_, slot_socket_),
        admin_service_(machinery, catalog, registry_) {}

  absl::Status Listen(const std::string& address) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or a second daemon would share the port unnoticed.
    // Finds clients that have vanished, and lets clients look for a daemon that has.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    int port = 0;
    builder.AddListeningPort(GrpcTarget(address_), grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(&feed_service_).RegisterService(&admin_service_).RegisterService(&rendezvous_service_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr || port == 0) {
      SF_RETURN_IF_ERROR(CheckListenAddress(address));
      return FailedPrecondition("can't listen on ", Printable(address), "; choose another address with --listen");
    }
    address_.port = port;
    SetHealth(false);
    return absl::OkStatus();
  }

  std::string address() const override { return GrpcTarget(address_); }

  void SetReady() override { SetHealth(true); }

  void Stop() override {
    SetHealth(false);
    if (!slot_socket_.path().empty()) unlink(slot_socket_.path().c_str());
    server_->Shutdown(std::chrono::system_clock::now());
  }

 private:
  void SetHealth(bool serving) {
    for (const char* service :
         {"", v1::Feed::service_full_name(), v1::Admin::service_full_name(), v1::Rendezvous::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(service, serving);
    }
  }

  Address address_;
  SlotSocket slot_socket_;
  Registry registry_;
  Feed feed_;
  FeedService feed_service_;
  AdminService admin_service_;
  RendezvousService rendezvous_service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address, const Machinery& machinery,
                                                      const Catalog& catalog) {
  SF_RETURN_IF_ERROR(CheckListenAddress(address));
  SF_ASSIGN_OR_RETURN(Address parsed, ParseAddress(address));
  auto server = std::make_unique<GrpcServer>(std::move(parsed), machinery, catalog);
  SF_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace shardfeed::server
