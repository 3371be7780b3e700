#ifndef SHARDFEED_CLIENT_REPLICAS_ROUTE_H_
#define SHARDFEED_CLIENT_REPLICAS_ROUTE_H_

#include <chrono>
#include <optional>
#include <random>
#include <set>
#include <string>

#include "client/replicas/connection.h"
#include "client/replicas/survey.h"

namespace shardfeed {

// A run of attempts to reach a daemon that will serve a request, with jittered backoff. One thread at a time.
class Route {
 public:
  using Clock = std::chrono::steady_clock;

  Route(const Connection& connection, bool has_connected);

  // Each sets `channel` if the outcome is OK. The first takes the replicas in turn. The second takes the most preferred
  // that accepts `request`, which it first pins to the data that most of them have.
  Outcome ConnectToAny(const std::vector<Replica>& replicas, Cancelled cancelled, Channel& channel);
  // With one address it asks only if it `always_pins`, since a stream learns that from its own start.
  Outcome Connect(v1::StreamRequest& request, Cancelled cancelled, Channel& channel, bool always_pins = false);

  // From now on the longer timeout holds.
  void NoteConnected();

  // Only real progress starts the timeout anew, so a daemon that dies at the same batch each time is given up on.
  void NoteProgress();

  // How long to wait before the next attempt, or the error to give up with. A refusal ends it once every replica has
  // refused, unless it `may_pass`.
  absl::StatusOr<Clock::duration> AfterFailure(const Outcome& outcome, bool may_pass = false);

  // How often a replica has accepted the request but not served it.
  int letdowns() const { return letdowns_; }

 private:
  Outcome Pin(const std::vector<Replica>& replicas, v1::StreamRequest& request, Cancelled cancelled);
  Outcome Survey(const std::vector<Replica>& replicas, const v1::StreamRequest& request, Cancelled cancelled,
                 v1::StreamStart& start);
  Outcome WhyNone(const std::vector<Replica>& replicas, const Answers& answers);
  void WarnOnce(const Replica& replica, absl::string_view cause);
  absl::Status GiveUp(const Outcome& last) const;

  const Connection& connection_;
  bool has_connected_;
  size_t turn_ = 0;
  size_t choices_ = 1;
  std::string tried_;
  std::set<std::string> refusers_;
  std::set<std::string> warned_of_;
  absl::Status refusal_;
  int letdowns_ = 0;
  Clock::time_point next_notice_;
  std::optional<Clock::time_point> failing_since_;
  std::chrono::duration<double> backoff_;
  std::minstd_rand random_;
};

// Has the request ask for this very order of this very data, so that a daemon with any other refuses it.
void PinTo(const v1::StreamStart& start, v1::StreamRequest& request);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_REPLICAS_ROUTE_H_
