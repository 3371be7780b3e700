#ifndef SHARDFEED_SERVER_BASE_RATE_LIMIT_H_
#define SHARDFEED_SERVER_BASE_RATE_LIMIT_H_

#include <algorithm>
#include <chrono>
#include <mutex>

namespace shardfeed::server {

// Allows a burst, and from then on one event in each interval. Thread-safe.
class RateLimit {
 public:
  using Clock = std::chrono::steady_clock;

  RateLimit(int burst, Clock::duration interval) : slack_((burst - 1) * interval), interval_(interval) {}

  bool Allows(Clock::time_point now) {
    std::lock_guard lock(mutex_);
    if (now + slack_ < paid_until_) return false;
    paid_until_ = std::max(paid_until_, now) + interval_;
    return true;
  }

 private:
  const Clock::duration slack_;
  const Clock::duration interval_;
  std::mutex mutex_;
  Clock::time_point paid_until_ = Clock::time_point::min();
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_RATE_LIMIT_H_
