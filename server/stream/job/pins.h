#ifndef SHARDFEED_SERVER_STREAM_JOB_PINS_H_
#define SHARDFEED_SERVER_STREAM_JOB_PINS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/stream/request.h"

namespace shardfeed::server {

// Which version each run reads. The first of its ranks to come decides. Run ids repeat, so a pin lapses once all ranks
// have come and gone, or when it has been idle for a while. Thread-safe, and outlives its holds.
class Pins {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::minutes kIdleFor{10};

  struct Key {
    std::string token;
    std::string job;
    std::string run;
    std::string dataset;
    std::optional<uint64_t> epoch;  // Unless the run keeps one version.
    // These tell a run's loaders apart, and unnamed jobs from each other.
    std::string samples;  // A hash of what picks them.
    uint64_t world_size = 1;
    uint64_t seed = 0;

    auto operator<=>(const Key&) const = default;
  };

  // A stream, or one of a rank's questions about its order.
  struct Arrival {
    static Arrival Of(const StreamRequest& request);

    Key key;
    uint64_t rank = 0;
    uint64_t worker_id = 0;
    uint64_t num_workers = 1;
    uint64_t epoch = 0;
    uint64_t end_epoch = 0;
    bool only_asks = false;
  };

  struct Hold {
    std::vector<uint64_t> versions;
    std::shared_ptr<void> presence;  // The stream is live for as long as it has this.
  };

  // What the run reads, or else another of its live loaders. Empty if that is open.
  std::vector<uint64_t> Find(const Arrival& arrival, Clock::time_point now);
  // Gives the run `versions` unless it has others. If it has and they are `firm`, the error is Aborted.
  absl::StatusOr<Hold> Enter(const Arrival& arrival, const std::vector<uint64_t>& versions, bool firm,
                             Clock::time_point now);
  // For versions that are gone. It keeps a pin from which another stream has begun an epoch that this one has not, and
  // unless it `must`, any that may be of a run that is under way.
  bool Drop(const Arrival& arrival, const std::vector<uint64_t>& versions, bool must);

 private:
  struct Pin {
    bool HasSeen(const Arrival& arrival) const;
    bool HasGoneAheadOf(const Arrival& arrival) const;
    bool HasLapsed(Clock::time_point now) const;

    std::vector<uint64_t> versions;
    std::map<uint64_t, uint64_t> asks;                        // By rank.
    std::map<std::pair<uint64_t, uint64_t>, uint64_t> begun;  // By rank and worker, the epoch of its latest stream.
    // By rank and worker, the epoch from which it would have to ask again; and the last that any has asked for.
    std::map<std::pair<uint64_t, uint64_t>, uint64_t> reached;
    uint64_t end_epoch = 0;
    uint64_t ranks = 0;
    uint64_t workers = 0;
    uint64_t live = 0;
    Clock::time_point last_use;
  };

  std::shared_ptr<Pin> Standing(const Key& key, Clock::time_point now);
  void Forget(Clock::time_point now);

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Pin>> pins_;
  size_t arrivals_since_forgetting_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_PINS_H_
