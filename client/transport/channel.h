#ifndef SHARDFEED_CLIENT_TRANSPORT_CHANNEL_H_
#define SHARDFEED_CLIENT_TRANSPORT_CHANNEL_H_

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/transport/replica_list.h"
#include "shardfeed/client.h"

namespace shardfeed {

// How a call ended.
struct Outcome {
  absl::Status status;
  bool was_refused = false;  // By the daemon itself, so trying it again would not help.
  bool only_here = false;    // But another replica might agree.

  static Outcome Of(const grpc::Status& status, const grpc::ClientContext& context);
};

// A connection to one daemon. Cheap to copy.
struct Channel {
  std::shared_ptr<grpc::Channel> grpc;
  std::string target;
  std::string token;

  // Every call needs this.
  void Authorize(grpc::ClientContext& context) const;
};

using Cancelled = absl::FunctionRef<bool()>;

// How long a wait that began then may go before it looks whether it has been cancelled. It grows, or the looking of
// many ranks on one host would starve the daemon that they wait for.
std::chrono::steady_clock::duration PollInterval(std::chrono::steady_clock::time_point began);

// Waits a little for it to connect. If that fails it is returned too, since a call on it then gives the cause.
// `options` has complete credentials. With spare replicas, one that is silent is given up on sooner.
absl::StatusOr<Channel> Dial(const Replica& replica, const ClientOptions& options, bool has_spares,
                             Cancelled cancelled);

// The cause in a message of gRPC's, and what to check if it points to TLS; else `way_out`.
std::string ExplainLoss(const absl::Status& status, bool uses_tls, absl::string_view way_out);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_CHANNEL_H_
