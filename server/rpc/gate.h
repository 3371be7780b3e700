#ifndef SHARDFEED_SERVER_RPC_GATE_H_
#define SHARDFEED_SERVER_RPC_GATE_H_

#include <grpcpp/server_context.h>

#include <array>
#include <chrono>
#include <list>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "server/rpc/authenticator.h"

namespace shardfeed::server {

// Every call but a health check passes through here. Thread-safe.
class Gate {
 public:
  using Refusals = std::array<uint64_t, 17>;  // By status code.

  // An admin has a token that says so, or with no tokens is on this host. It may act on any dataset.
  enum class Need : uint8_t { kAnybody, kAdmin };

  explicit Gate(const Authenticator& authenticator) : authenticator_(authenticator) {}

  // Runs `answer` if the caller is known. This is the one place where an error becomes a gRPC status: any but Cancelled
  // is logged, and marked as the daemon's own.
  grpc::Status Serve(grpc::ServerContext& context, absl::FunctionRef<absl::Status(const Caller&)> answer);
  grpc::Status Serve(grpc::ServerContext& context, Need need, absl::FunctionRef<absl::Status(const Caller&)> answer);

  // Cancels the calls whose tokens are gone or have changed. Their clients come back with whatever token they have now.
  void Recheck();

  // Cancels all calls, and turns later ones away, so that their clients go elsewhere.
  void Close();

  Refusals refusals() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Call {
    grpc::ServerContext* context;
    Proof proof;
    Caller caller;
  };

  grpc::Status Refuse(grpc::ServerContext& context, const absl::Status& status);

  const Authenticator& authenticator_;
  mutable std::mutex mutex_;
  std::list<Call> calls_;
  bool is_closed_ = false;
  Refusals refusals_{};
  Clock::time_point second_began_;
  int refused_this_second_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_GATE_H_
