#ifndef SHARDFEED_SERVER_STREAM_JOB_CANCELLATIONS_H_
#define SHARDFEED_SERVER_STREAM_JOB_CANCELLATIONS_H_

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/stream/job/shares.h"

namespace shardfeed::server {

// Lets an admin end a job's streams, and keeps their clients from coming back. Thread-safe.
class Cancellations {
 public:
  using Clock = std::chrono::steady_clock;

  // For so long a cancelled run starts no streams at all, since a job may be between two of them.
  static constexpr std::chrono::seconds kBarredFor{60};

  // Of names as the status shows them. What is left out matches any.
  struct Pattern {
    std::string job;
    std::optional<std::string> run;
    std::optional<std::string> token;
  };

  // Until the result is dropped, a cancellation calls `cut`. `began` is when the client first asked for the stream.
  absl::StatusOr<std::shared_ptr<void>> Enter(const Shares::JobName& name, Clock::time_point began,
                                              std::function<void()> cut, Clock::time_point now);

  // An error if a stream that began then has been cancelled.
  absl::Status Check(const Shares::JobName& name, Clock::time_point began) const;

  // Returns how many streams it has cut. `by` is for the clients' error.
  absl::StatusOr<uint64_t> Cancel(const Pattern& pattern, const std::string& by, Clock::time_point now);

 private:
  struct Running {
    Shares::JobName name;
    std::function<void()> cut;
  };
  struct Cancelled {
    Clock::time_point at;
    std::string by;
  };

  static absl::Status Refusal(const Shares::JobName& name, const Cancelled& cancelled);

  mutable std::mutex mutex_;
  std::list<Running> running_;
  std::map<Shares::JobName, Cancelled> cancelled_;  // For a day.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_CANCELLATIONS_H_
