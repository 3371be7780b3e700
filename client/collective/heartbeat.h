#ifndef SHARDFEED_CLIENT_COLLECTIVE_HEARTBEAT_H_
#define SHARDFEED_CLIENT_COLLECTIVE_HEARTBEAT_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "client/collective/failure_detector.h"
#include "client/collective/network.h"

namespace shardfeed {

// A thread that exchanges messages between each rank and rank 0. Rank 0 judges, so that all ranks name the same cause.
// The others judge only rank 0 and themselves. Thread-safe once started.
class Heartbeat {
 public:
  using Clock = std::chrono::steady_clock;

  Heartbeat(uint64_t rank, uint64_t world_size, std::chrono::milliseconds timeout);
  ~Heartbeat();

  // Rank 0 listens, and returns what the others must be told. They return nothing.
  absl::StatusOr<std::string> Offer(const std::string& host);

  // What the thread calls. None may block.
  struct Hooks {
    std::function<absl::Status()> trouble;     // At each beat, as Backend's.
    std::function<void(uint64_t rank)> blame;  // Once, before failure() tells of it.
    std::function<void()> abort;               // Once, after that.
  };

  absl::Status Start(const std::string& leader, Hooks hooks);

  // Joining is the first call, and has begun. Returns a hash of all calls so far. `detail` is what `call` does not
  // spell out.
  uint64_t Begin(std::string call, absl::string_view detail);
  void Finish();

  absl::Status failure() const;

  // Each of these reports, and returns the verdict.
  absl::Status Fail(absl::string_view message);
  absl::Status TimeOut();

  // For an error that may only follow from another rank's.
  absl::Status FailUnlessExplained(absl::string_view message);

  // Returns once all ranks have finished this rank's calls, or the group has failed, or at the deadline.
  void Leave(Clock::time_point deadline);

 private:
  struct Peer {
    Descriptor socket;
    Clock::time_point heard;
  };

  void SetReport(HeartbeatMessage::State state, std::optional<absl::string_view> text);
  absl::Status Report(HeartbeatMessage::State state, std::optional<absl::string_view> text);
  void Wake() const;
  void Run();
  bool Listen(Clock::time_point until);
  bool Hear(size_t place);
  void Greet(Descriptor socket);
  void Beat();
  void NoteTrouble(Clock::time_point now);

  const uint64_t rank_;
  const std::chrono::milliseconds timeout_;
  uint64_t token_ = 0;
  Hooks hooks_;
  const Descriptor wake_;

  // The thread's own. Rank 0 has an entry for every rank; the others for rank 0 and themselves.
  Descriptor listener_;
  std::vector<Peer> strangers_;  // They have connected, but not yet said who they are.
  std::vector<Peer> peers_;
  std::vector<Sighting> sightings_;
  std::optional<Verdict> verdict_;
  std::optional<Clock::time_point> reported_at_;
  std::optional<Clock::time_point> troubled_since_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  HeartbeatMessage own_;
  CallLog log_;  // Rank 0's.
  absl::Status failure_;
  uint64_t finished_by_all_ = 0;
  bool has_said_goodbye_ = false;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_HEARTBEAT_H_
