#ifndef SHARDFEED_SERVER_STREAM_JOB_SHARES_H_
#define SHARDFEED_SERVER_STREAM_JOB_SHARES_H_

#include <atomic>
#include <compare>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/core_meter.h"
#include "server/dataset/caller.h"
#include "server/stream/admission.h"
#include "server/stream/job/limits.h"

namespace shardfeed::server {

// What one token's requests hold, and have used since the daemon started.
struct Usage {
  Quota quota;
  uint64_t streams = 0;
  uint64_t bytes = 0;
  double processor_seconds = 0;
  uint64_t samples = 0;
};

// Keeps requests within the limits and their tokens' quotas, and any one job from taking all the streams, the memory or
// the processor. Thread-safe, and must outlive its seats.
class Shares {
  struct Job;
  struct Account;

 public:
  // Requests that name no job and no run count as one job of their token.
  struct JobName {
    std::string token;
    std::string job;
    std::string run;

    auto operator<=>(const JobName&) const = default;
  };

  // One request's place. One thread at a time.
  class Seat {
   public:
    Seat(Shares& shares, std::map<JobName, Job>::iterator job) : shares_(shares), job_(job) {}
    Seat(const Seat&) = delete;
    ~Seat();

    // Counts the memory against the job, once, until the seat is given up.
    absl::Status Charge(const MemoryNeed& need);
    // One stream's share of what the job may still reserve, if it will have at least so many; and a charge against
    // that.
    uint64_t Allowance(uint64_t streams) const;
    void ChargeSpare(uint64_t bytes);

    CoreMeter* meter() const;
    // What it has been charged, by parts that other seats may share.
    std::map<const void*, uint64_t> reserved() const;
    void NoteSent(uint64_t samples) const;

    // For std::lock_guard, around making a batch. While jobs compete for the processor, each has only so many turns at
    // once, however many streams it has.
    void lock();
    void unlock();

   private:
    Shares& shares_;
    const std::map<JobName, Job>::iterator job_;
    std::vector<const void*> charged_;
    std::condition_variable turn_given_;
    bool has_turn_ = false;
  };

  Shares(size_t turns, std::function<bool()> is_busy) : turns_(turns), is_busy_(std::move(is_busy)) {}

  // They hold for later requests.
  void SetLimits(const Limits& limits);
  Limits limits() const;

  // By token's name. Memory and streams hold for later requests, and cores at once.
  void SetQuotas(const std::map<std::string, Quota>& quotas);
  std::map<std::string, Usage> UsageByToken() const;
  // Null on a daemon with no tokens. It lasts as long as the shares.
  CoreMeter* MeterOf(const std::string& token);
  bool IsPastQuota(const std::string& token) const;

  absl::StatusOr<std::unique_ptr<Seat>> Enter(const JobName& name);
  // For a request that only asks about an order. These are counted apart, so that a replica that is full still says
  // which data it has.
  absl::StatusOr<std::shared_ptr<void>> EnterToAsk(const std::string& token);
  uint64_t seats() const;

 private:
  struct Charged {
    uint64_t bytes = 0;
    uint64_t seats = 0;
  };

  struct Account {
    Quota quota;
    bool is_listed = false;  // Its token exists.
    uint64_t seats = 0;
    uint64_t bytes = 0;
    std::atomic<uint64_t> samples = 0;
    std::atomic<uint64_t> askers = 0;
    CoreMeter meter;
  };

  struct Job {
    Account* account = nullptr;
    uint64_t seats = 0;
    uint64_t bytes = 0;
    std::map<const void*, Charged> charged;  // By room, or by seat for its batches.
    size_t working = 0;
    std::deque<Seat*> waiting;
  };

  bool HasFreeTurn(const Job& job) const { return job.working < turns_ || jobs_.size() == 1 || !is_busy_(); }

  const size_t turns_;
  const std::function<bool()> is_busy_;
  mutable std::mutex mutex_;
  Limits limits_;
  std::map<JobName, Job> jobs_;
  std::map<std::string, Account> accounts_;  // None is ever removed.
  uint64_t seats_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_JOB_SHARES_H_
