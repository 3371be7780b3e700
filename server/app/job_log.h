#ifndef SHARDFEED_SERVER_APP_JOB_LOG_H_
#define SHARDFEED_SERVER_APP_JOB_LOG_H_

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "server/base/rate_limit.h"
#include "shardfeed/v1/admin.pb.h"

namespace shardfeed::server {

// Follows the jobs from one status to the next. It logs their starts and ends and their ranks' deaths, and keeps their
// recent rates. Thread-safe.
class JobLog {
 public:
  static constexpr std::chrono::seconds kInterval{2};

  // Call once in each interval. What lasts for less, such as a gap between two epochs, is no news.
  void Update(const v1::GetStatusResponse& status);

  // Samples a second in each of the last intervals, the latest last.
  std::vector<double> RatesOf(const v1::Job& job) const;

 private:
  struct Known {
    bool is_over = false;
    int updates_ended = 0;
    std::set<uint32_t> seem_dead;
    std::set<uint32_t> dead;
    std::deque<double> rates;
  };

  void Follow(const v1::Job& job, Known& known, bool is_new);

  mutable std::mutex mutex_;
  std::map<uint64_t, Known> jobs_;  // By id.
  RateLimit lines_{200, std::chrono::milliseconds(50)};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_JOB_LOG_H_
