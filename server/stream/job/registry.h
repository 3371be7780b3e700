#ifndef SHARDFEED_SERVER_STREAM_JOB_REGISTRY_H_
#define SHARDFEED_SERVER_STREAM_JOB_REGISTRY_H_

#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/plan/state.h"
#include "server/stream/job/stream_record.h"

namespace shardfeed::server {

// What the ranks of a job share out. They should agree on everything else too.
struct JobKey {
  std::string job;
  std::string run;
  std::string dataset;
  std::string subset;
  OrderHashes hashes;  // These tell windows and sample ranges apart.
  std::string token;
  uint64_t where = 0;  // A hash.

  auto operator<=>(const JobKey&) const = default;
};

struct JobSettings {
  OrderSpec order;
  uint64_t world_size = 1;
  uint64_t batch_size = 1;
  Tail tail = Tail::kPad;
  std::string batching;  // For people,
  OrderHashes hashes;    // and in full.
  uint64_t left_out = 0;

  auto operator<=>(const JobSettings&) const = default;
};

struct JobStatus {
  JobKey key;
  JobSettings settings;
  std::vector<StreamStatus> streams;
  std::vector<std::string> warnings;
  std::map<std::string, SourceUse> sources;
  std::chrono::system_clock::time_point started;
};

// The streams that are live or have lately ended, by job. Thread-safe.
class Registry {
 public:
  using Clock = StreamRecord::Clock;

  static constexpr std::chrono::minutes kEndedStayFor{10};
  static constexpr size_t kMostEnded = 4096;

  // Returns the stream's id, which is hard to guess. Under a job's name, settings that differ from live streams' are
  // refused.
  absl::StatusOr<uint64_t> Add(const JobKey& key, const JobSettings& settings,
                               const std::shared_ptr<StreamRecord>& record, Clock::time_point now);

  // Null if it is unknown.
  std::shared_ptr<StreamRecord> Find(uint64_t id) const;

  // Gives the job's live streams a warning, and keeps it for the status and the log, once for each `kind`.
  void Warn(const JobKey& key, const JobSettings& settings, const std::string& kind, const std::string& text);

  // If fewer than `expected` ranks have ever come, and no new one for `patience`, warns them. Returns when to call
  // again.
  Clock::time_point WarnOfAbsentRanks(const JobKey& key, const JobSettings& settings, uint64_t expected,
                                      std::chrono::seconds patience, Clock::time_point now);

  std::vector<JobStatus> Status(Clock::time_point now);

  // It lasts as long as the registry, so the dataset must be one that exists.
  Traffic& TrafficOf(const std::string& dataset);

 private:
  struct Group {
    std::map<uint64_t, std::shared_ptr<StreamRecord>> streams;  // By id.
    std::map<std::string, std::string> warnings;                // By kind.
    std::map<std::string, SourceUse> sources;                   // Of the streams whose places others have taken.

    std::chrono::system_clock::time_point started = std::chrono::system_clock::now();
    std::set<uint64_t> ranks_seen;
    Clock::time_point last_newcomer;
    Clock::time_point restarted = Clock::time_point::min();  // When it last came back to life in a place that it had.

    bool HasLiveStream() const;
  };
  using Groups = std::map<JobSettings, Group>;

  static void Warn(const JobKey& key, Group& group, const std::string& kind, const std::string& text);
  static void WarnOfSplitJob(const JobKey& key, Groups& groups, const JobSettings& settings);
  void Forget(Clock::time_point now);

  mutable std::mutex mutex_;
  std::map<std::string, Traffic> traffic_;
  std::map<JobKey, Groups> jobs_;
  std::map<uint64_t, std::shared_ptr<StreamRecord>> by_id_;
  size_t added_since_forgetting_ = 0;
  std::random_device random_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_REGISTRY_H_
