#ifndef SHARDFEED_CLIENT_CONNECTION_H_
#define SHARDFEED_CLIENT_CONNECTION_H_

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "shardfeed/client.h"

namespace shardfeed {

// How a call ended.
struct Outcome {
  absl::Status status;
  bool was_refused = false;  // By the daemon itself, so trying again would not help.

  static Outcome Of(const grpc::Status& status, const grpc::ClientContext& context);
};

// A client's servers and options, and a channel for its single calls. Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Create(ClientOptions options);

  const ClientOptions& options() const { return options_; }
  const std::vector<std::string>& targets() const { return targets_; }
  void Warn(absl::string_view text) const;

  // Makes a call, again and again while the transport fails and there is time.
  absl::Status Call(absl::FunctionRef<Outcome(const std::shared_ptr<grpc::Channel>&)> call);

 private:
  ClientOptions options_;
  std::vector<std::string> targets_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;  // The last that worked.
};

// A run of attempts to reach any of the servers, with jittered backoff. One thread at a time.
class Attempts {
 public:
  using Clock = std::chrono::steady_clock;

  Attempts(const Connection& connection, bool has_connected);

  // A new channel to the next server, after waiting a little for it to connect. Null if it neither connects nor fails.
  std::shared_ptr<grpc::Channel> Connect(absl::FunctionRef<bool()> cancelled);

  // The server that Connect last tried.
  const std::string& target() const { return connection_.targets()[target_]; }

  // From now on the longer timeout holds.
  void NoteConnected();

  // Only real progress starts the timeout anew, so a daemon that dies at the same batch each time is given up on.
  void NoteProgress();

  // How long to wait before the next attempt, or the error to give up with.
  absl::StatusOr<Clock::duration> AfterFailure(const Outcome& outcome);

 private:
  const Connection& connection_;
  bool has_connected_;
  size_t target_ = 0;
  std::optional<Clock::time_point> failing_since_;
  std::chrono::duration<double> backoff_;
  std::minstd_rand random_;
};

// What an attempt ends with if Connect gave no channel.
Outcome NoAnswer();

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CONNECTION_H_
