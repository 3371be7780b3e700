#include "server/rpc/server.h"

#include <fcntl.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/address.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "server/base/log.h"
#include "server/rpc/admin_service.h"
#include "server/rpc/feed_service.h"
#include "server/rpc/listen_address.h"
#include "server/rpc/reflection_service.h"
#include "server/rpc/rendezvous_service.h"

namespace shardfeed::server {
namespace {

// gRPC takes new certificates only from files that it polls. These hold just what has been checked.
class MemoryFile {
 public:
  bool Set(const std::string& text) {
    Descriptor next(memfd_create("tls", MFD_CLOEXEC));
    if (write(next.get(), text.data(), text.size()) != std::ssize(text)) return false;
    if (file_.valid()) return dup3(next.get(), file_.get(), O_CLOEXEC) >= 0;
    file_ = std::move(next);
    return true;
  }

  std::string path() const { return absl::StrCat("/proc/self/fd/", file_.get()); }

 private:
  Descriptor file_;
};

std::vector<std::string> OwnServices() {
  return {v1::Admin::service_full_name(), v1::Feed::service_full_name(), v1::Rendezvous::service_full_name()};
}

std::vector<std::string> AllServices() {
  std::vector<std::string> names = OwnServices();
  names.insert(names.begin(),
               {"grpc.health.v1.Health", grpc::reflection::v1alpha::ServerReflection::service_full_name()});
  return names;
}

class GrpcServer : public Server {
 public:
  GrpcServer(Address address, Feed& feed, const Load& load, const Authenticator& authenticator, Reloader reload)
      : address_(std::move(address)),
        slot_socket_(address_),
        gate_(authenticator),
        feed_service_(gate_, feed, slot_socket_),
        admin_service_(gate_, feed, load, std::move(reload)),
        rendezvous_service_(gate_, feed.shares()),
        reflection_service_(gate_, AllServices()) {}

  absl::Status Listen(const ServerOptions& options) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or a second daemon would share the port unnoticed.
    // Finds clients that have vanished, and lets clients look for a daemon that has.
    const int third = static_cast<int>(std::chrono::milliseconds(options.client_timeout).count() / 3);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, third);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * third);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.SetMaxReceiveMessageSize(kLargestRequest);
    int port = 0;
    const bool is_tcp = address_.socket_path.empty();
    builder.AddListeningPort(GrpcTarget(address_),
                             options.tls && is_tcp ? Credentials(*options.tls) : grpc::InsecureServerCredentials(),
                             &port);
    builder.RegisterService(&feed_service_).RegisterService(&admin_service_).RegisterService(&rendezvous_service_);
    server_ = builder.RegisterService(&reflection_service_).BuildAndStart();
    if (server_ == nullptr || port == 0) {
      SF_RETURN_IF_ERROR(CheckListenAddress(options.address));
      return FailedPrecondition("can't listen on ", Printable(options.address),
                                "; choose another address with --listen");
    }
    address_.port = port;
    for (const std::string& path : {address_.socket_path, slot_socket_.path()}) {
      if (options.is_open_to_all_users && !path.empty()) chmod(path.c_str(), 0666);
    }
    SetHealth(false);
    return absl::OkStatus();
  }

  std::string address() const override { return GrpcTarget(address_); }
  void SetReady() override { SetHealth(true); }
  void RecheckCalls() override { gate_.Recheck(); }
  Gate::Refusals refusals() const override { return gate_.refusals(); }

  void SetTls(const Tls& tls) override {
    if (identity_.Set(tls.identity) && client_ca_.Set(tls.client_ca)) return;
    LogError(absl::StrCat("the certificate can't be put to use: ", ErrnoText(errno), "; raise the daemon's limits"));
  }

  void Drain() override {
    SetHealth(false);
    gate_.Close();
  }

  void Stop() override {
    Drain();
    if (!slot_socket_.path().empty()) unlink(slot_socket_.path().c_str());
    server_->Shutdown(std::chrono::system_clock::now());
  }

 private:
  // The gate, and not the handshake, demands a client's certificate. So health stays open, and a refusal has words.
  std::shared_ptr<grpc::ServerCredentials> Credentials(const Tls& tls) {
    SetTls(tls);
    const bool is_mutual = !tls.client_ca.empty();
    grpc::experimental::TlsServerCredentialsOptions options(
        std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(identity_.path(), identity_.path(),
                                                                             is_mutual ? client_ca_.path() : "", 1));
    options.watch_identity_key_cert_pairs();
    if (is_mutual) {
      options.watch_root_certs();
      options.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
    }
    return grpc::experimental::TlsServerCredentials(options);
  }

  void SetHealth(bool serving) {
    server_->GetHealthCheckService()->SetServingStatus("", serving);
    for (const std::string& service : OwnServices()) {
      server_->GetHealthCheckService()->SetServingStatus(service, serving);
    }
  }

  Address address_;
  MemoryFile identity_;
  MemoryFile client_ca_;
  SlotSocket slot_socket_;
  Gate gate_;
  FeedService feed_service_;
  AdminService admin_service_;
  RendezvousService rendezvous_service_;
  ReflectionService reflection_service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options, Feed& feed, const Load& load,
                                                      const Authenticator& authenticator) {
  SF_RETURN_IF_ERROR(CheckListenAddress(options.address));
  SF_ASSIGN_OR_RETURN(Address parsed, ParseAddress(options.address));
  auto server = std::make_unique<GrpcServer>(std::move(parsed), feed, load, authenticator, options.reload);
  SF_RETURN_IF_ERROR(server->Listen(options));
  return server;
}

}  // namespace shardfeed::server
