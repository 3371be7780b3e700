#include "server/stream/job/load.h"

#include <utility>

#include "server/base/machine.h"

namespace shardfeed::server {

void Load::Sample() {
  const double seconds = std::chrono::duration<double>(Clock::now() - sampled_).count();
  if (seconds < 1) return;
  sampled_ = Clock::now();
  const auto rate = [seconds](double total, double& before) {
    return (total - std::exchange(before, total)) / seconds;
  };
  busy_cores_ = rate(ProcessorSeconds(), processor_seconds_);
  reading_threads_ = rate(resources_.descriptors.reads.seconds, read_seconds_);
  const uint64_t missed = resources_.network.bytes_missed;
  awaits_remote_ = std::exchange(bytes_missed_, missed) != missed;
}

// A read from the page cache counts as processor time too, so only a real wait can outweigh that.
Shortage Load::ShortageOf(bool is_remote) const {
  if (is_remote && !resources_.network.client.RateLimits().empty()) return Shortage::kRateLimit;
  if (is_remote && busy_cores_ < 0.8 * cores_ && (awaits_remote_ || busy_cores_ < 0.5)) return Shortage::kRemote;
  if (is_busy()) return Shortage::kCores;
  return reading_threads_ > busy_cores_ || busy_cores_ < 0.25 ? Shortage::kDisk : Shortage::kWorkers;
}

}  // namespace shardfeed::server
