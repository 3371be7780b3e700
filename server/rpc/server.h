#ifndef SHARDFEED_SERVER_RPC_SERVER_H_
#define SHARDFEED_SERVER_RPC_SERVER_H_

#include <array>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/tls.h"
#include "server/stream/feed.h"
#include "server/stream/job/load.h"

namespace shardfeed::server {

// Asks for a reload, from any thread, and gives its outcome.
using Reloader = std::function<std::shared_future<absl::Status>()>;

struct ServerOptions {
  std::string address;
  std::optional<Tls> tls;  // Not used on a Unix socket.
  std::chrono::seconds client_timeout{};
  bool is_open_to_all_users = false;  // Of a Unix socket.
  Reloader reload;
};

// The gRPC services, with reflection and health, on one address. What it is given must outlive it.
class Server {
 public:
  // Health says "not serving" until SetReady.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options, Feed& feed, const Load& load,
                                                       const Authenticator& authenticator);

  virtual ~Server() = default;

  // With the port that was picked.
  virtual std::string address() const = 0;

  virtual void SetReady() = 0;

  // For connections from a second on. It has a client CA if the first one did.
  virtual void SetTls(const Tls& tls) = 0;

  // Call when the tokens have changed.
  virtual void RecheckCalls() = 0;

  // How many calls it has refused, by status code.
  virtual std::array<uint64_t, 17> refusals() const = 0;

  // Says "not serving", and cancels all calls from now on, so that clients try again elsewhere or later.
  virtual void Drain() = 0;

  // Drains, and waits for the handlers.
  virtual void Stop() = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_SERVER_H_
