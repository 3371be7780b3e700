#ifndef SHARDFEED_SERVER_STREAM_JOB_LOAD_H_
#define SHARDFEED_SERVER_STREAM_JOB_LOAD_H_

#include <atomic>
#include <chrono>
#include <cstdint>

#include "server/storage/file_system.h"

namespace shardfeed::server {

// What a stream that waits for its batches to be made is really waiting for.
enum class Shortage : uint8_t { kDisk, kRemote, kCores, kWorkers, kRateLimit };

// What the whole daemon has spent the last second on. Thread-safe, but for Sample.
class Load {
 public:
  Load(const FileResources& resources, size_t cores) : resources_(resources), cores_(static_cast<double>(cores)) {}

  // Call several times a second.
  void Sample();

  // Trainers may share the cores, so half of them counts.
  bool is_busy() const { return busy_cores_ >= cores_ / 2; }

  Shortage ShortageOf(bool is_remote) const;

 private:
  using Clock = std::chrono::steady_clock;

  const FileResources& resources_;
  const double cores_;
  Clock::time_point sampled_ = Clock::now();
  double processor_seconds_ = 0;
  double read_seconds_ = 0;
  uint64_t bytes_missed_ = 0;
  std::atomic<double> busy_cores_ = 0;
  std::atomic<double> reading_threads_ = 0;
  std::atomic<bool> awaits_remote_ = false;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_LOAD_H_
