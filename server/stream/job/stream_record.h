#ifndef SHARDFEED_SERVER_STREAM_JOB_STREAM_RECORD_H_
#define SHARDFEED_SERVER_STREAM_JOB_STREAM_RECORD_H_

#include <atomic>
#include <chrono>
#include <compare>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/plan/schedule.h"
#include "server/stream/source/source_use.h"

namespace shardfeed::server {

// How much of a stream has been sent, or consumed.
struct Progress {
  uint64_t batches = 0;
  uint64_t samples = 0;
  uint64_t bytes = 0;
};

// Of all the streams and fetches of one dataset, since the daemon started.
struct Traffic {
  void Add(uint64_t batch_samples, uint64_t batch_bytes) {
    samples += batch_samples;
    bytes += batch_bytes;
  }

  std::atomic<uint64_t> samples = 0;
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> failures = 0;
  std::atomic<uint64_t> bad_samples = 0;
  std::atomic<double> trainer_seconds = 0;  // That trainers have reported on,
  std::atomic<double> waited_seconds = 0;   // and how many of them they waited for a batch.
};

enum class Bottleneck : uint8_t { kTrainer, kNetwork, kStorage };

struct StreamStatus {
  uint64_t rank = 0;
  uint64_t worker_id = 0;
  uint64_t num_workers = 1;
  std::string peer;
  uint64_t epoch = 0;
  uint64_t step = 0;  // Those before it in the epoch are done.
  uint64_t steps_in_epoch = 0;
  Progress done;
  double samples_per_second = 0;  // Of late; over its whole life once it has ended.
  double bytes_per_second = 0;
  double decodes_per_chunk = 0;
  bool shares_memory = false;
  bool reads_remote_files = false;
  Bottleneck waiting_on = Bottleneck::kStorage;
  std::optional<absl::Status> end;  // Cancelled if the client left early.
  uint64_t bad_samples = 0;
  std::string last_bad_sample;
  uint64_t left_out = 0;  // As in a ReadyBatch.
  std::string host;
  bool others_may_be_elsewhere = false;      // Ranks of its job, at other daemons.
  std::map<const void*, uint64_t> reserved;  // While it runs, by parts that other streams may share.
  double seconds_since_end = 0;
};

// The life of one stream, as the status shows it. Thread-safe.
class StreamRecord {
 public:
  using Clock = std::chrono::steady_clock;

  // What the handler is doing.
  enum class Phase : uint8_t { kAwaitingBatch, kSending };

  // `start` has the rank, worker and peer, and the first step. `traffic` outlives it.
  StreamRecord(StreamStatus start, bool client_reports, Traffic& traffic, Clock::time_point now);

  uint64_t rank() const { return start_.rank; }
  uint64_t worker_id() const { return start_.worker_id; }

  void SetPhase(Phase phase, Clock::time_point now);
  void NoteSharedMemory();
  void NoteReserved(std::map<const void*, uint64_t> parts);
  // Call before the client can have it.
  void NoteSending(const Step& step, uint64_t bytes, double decodes_per_chunk);

  void NoteBadSamples(uint64_t count, std::string last);
  void NoteLeftOut(uint64_t count) { left_out_ = count; }
  void NoteSource(const std::string& name, const SourceUse& use);
  void AddSourcesTo(std::map<std::string, SourceUse>& sums) const;
  // What the trainer has taken, and for how long in all it has waited.
  void NoteReport(Progress consumed, Clock::duration waited, Clock::time_point now);

  // Whether the client has reported in the last few seconds.
  bool IsReporting(Clock::time_point now) const;

  // Whether the trainer is known to be alive, and not to have taken all of the first `batches`.
  bool HasUnconsumed(uint64_t batches, Clock::time_point now) const;

  // Whether the last batch that the trainer has taken ends an epoch.
  bool IsAtEpochEnd() const;

  // Whether the trainer has all that was sent, as far as is known, after waiting at most `timeout` for that.
  bool WaitUntilConsumed(std::chrono::milliseconds timeout);

  // Queues a warning for the client, unless it has had one of this `kind`.
  void Warn(const std::string& kind, const std::string& text);
  std::vector<std::string> TakeWarnings();

  void End(absl::Status status, Clock::time_point now);
  std::optional<Clock::time_point> ended_at() const;

  StreamStatus Status(Clock::time_point now);

 private:
  // Totals at one moment. Rates are differences from one of a few seconds ago.
  struct Totals {
    Clock::time_point at;
    Progress done;
    Clock::duration awaiting_batch{};
    Clock::duration trainer_waited{};
  };

  // What the status needs of a step.
  struct Place {
    uint64_t epoch;
    uint64_t number;
    uint64_t steps_in_epoch;
  };

  void Advance(Clock::time_point now);
  Bottleneck Limit(Clock::time_point now) const;

  const StreamStatus start_;
  const bool client_reports_;
  Traffic& traffic_;
  const Clock::time_point started_;

  mutable std::mutex mutex_;
  std::condition_variable reported_;
  Phase phase_ = Phase::kAwaitingBatch;
  uint64_t sent_ = 0;
  std::deque<Place> unconsumed_;  // The latest of them.
  std::optional<Place> consumed_;
  Totals now_;
  Totals recent_;
  Totals older_;
  Clock::time_point last_report_;
  double decodes_per_chunk_ = 0;
  bool shares_memory_ = false;
  std::map<const void*, uint64_t> reserved_;
  uint64_t bad_samples_ = 0;
  std::string last_bad_sample_;
  std::atomic<uint64_t> left_out_ = 0;
  std::map<std::string, SourceUse> sources_;
  std::vector<std::string> warned_;
  std::vector<std::string> warnings_;
  std::optional<absl::Status> end_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_STREAM_RECORD_H_
