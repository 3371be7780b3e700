#ifndef SHARDFEED_SERVER_RPC_SERVER_H_
#define SHARDFEED_SERVER_RPC_SERVER_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/stream/feed.h"

namespace shardfeed::server {

// The gRPC services, with reflection and health, on one address. What it is given must outlive it.
class Server {
 public:
  // Health says "not serving" until SetReady.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& address, const Machinery& machinery,
                                                       const Catalog& catalog);
  virtual ~Server() = default;

  // With the port that was picked.
  virtual std::string address() const = 0;

  virtual void SetReady() = 0;

  // Cancels the calls, so that clients try again elsewhere or later, and waits for their handlers.
  virtual void Stop() = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_SERVER_H_
