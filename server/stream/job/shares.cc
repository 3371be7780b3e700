#include "server/stream/job/shares.h"

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

void Shares::SetLimits(const Limits& limits) {
  std::lock_guard lock(mutex_);
  limits_ = limits;
}

Limits Shares::limits() const {
  std::lock_guard lock(mutex_);
  return limits_;
}

uint64_t Shares::seats() const {
  std::lock_guard lock(mutex_);
  return seats_;
}

absl::StatusOr<std::unique_ptr<Shares::Seat>> Shares::Enter(const JobName& name) {
  std::lock_guard lock(mutex_);
  auto job = jobs_.find(name);
  if (seats_ >= limits_.streams) {
    return ResourceExhausted("the daemon is at its limit of ", CountOf(limits_.streams, "stream"),
                             "; wait for some to end, add a replica, or raise limits.streams");
  }
  if (job != jobs_.end() && job->second.seats >= limits_.job_streams) {
    return ResourceExhausted("the job is at its limit of ", CountOf(limits_.job_streams, "stream"),
                             "; use fewer workers, or raise limits.job_streams");
  }
  if (job == jobs_.end() && jobs_.size() >= limits_.jobs) {
    return ResourceExhausted("the daemon is at its limit of ", CountOf(limits_.jobs, "job"),
                             "; wait for one to end, or raise limits.jobs");
  }
  job = jobs_.try_emplace(name).first;
  ++job->second.seats;
  ++seats_;
  return std::make_unique<Seat>(*this, job);
}

absl::StatusOr<std::shared_ptr<void>> Shares::EnterToAsk() {
  constexpr uint64_t kMostAskers = 4096;
  std::shared_ptr<void> place(this, [this](void*) { --askers_; });
  if (++askers_ <= kMostAskers) return place;
  return ResourceExhausted("the daemon is at its limit of ", FormatCount(kMostAskers),
                           " questions about orders; try again, or add a replica");
}

Shares::Seat::~Seat() {
  std::lock_guard lock(shares_.mutex_);
  Job& job = job_->second;
  for (const void* key : charged_) {
    if (--job.charged[key].seats == 0) job.bytes -= job.charged.extract(key).mapped().bytes;
  }
  --shares_.seats_;
  if (--job.seats == 0) shares_.jobs_.erase(job_);
}

absl::Status Shares::Seat::Charge(const MemoryNeed& need) {
  std::map<const void*, uint64_t> parts = {{this, need.batch_bytes}};
  for (const SharedRoom* room : need.rooms) parts[room] = room->bytes;
  std::lock_guard lock(shares_.mutex_);
  const Limits& limits = shares_.limits_;
  if (need.largest_batch > limits.batch_bytes) {
    return ResourceExhausted("a batch of ", CountOf(need.batch_samples, "sample"), " may take ",
                             FormatSize(need.largest_batch), ", over the limit of ", FormatSize(limits.batch_bytes),
                             "; ask for smaller batches, or raise limits.batch_bytes");
  }
  Job& job = job_->second;
  uint64_t total = job.bytes;
  for (const auto& [key, bytes] : parts) total += job.charged.contains(key) ? 0 : bytes;
  if (total > limits.job_memory) {
    return ResourceExhausted("the job would reserve ", FormatSize(total), ", over its limit of ",
                             FormatSize(limits.job_memory),
                             "; lower --shuffle-bytes or --batch-size, use fewer workers, or raise limits.job_memory");
  }
  job.bytes = total;
  for (const auto& [key, bytes] : parts) {
    ++job.charged.try_emplace(key, Charged{bytes}).first->second.seats;
    charged_.push_back(key);
  }
  return absl::OkStatus();
}

uint64_t Shares::Seat::Allowance(uint64_t streams) const {
  std::lock_guard lock(shares_.mutex_);
  const uint64_t limit = shares_.limits_.job_memory;
  return (limit - std::min(limit, job_->second.bytes)) / std::max(streams, job_->second.seats);
}

void Shares::Seat::ChargeSpare(uint64_t bytes) {
  std::lock_guard lock(shares_.mutex_);
  job_->second.bytes += bytes;
  job_->second.charged.at(this).bytes += bytes;
}

void Shares::Seat::lock() {
  std::unique_lock lock(shares_.mutex_);
  Job& job = job_->second;
  if (job.waiting.empty() && shares_.HasFreeTurn(job)) {
    ++job.working;
    return;
  }
  job.waiting.push_back(this);
  turn_given_.wait(lock, [this] { return std::exchange(has_turn_, false); });
}

void Shares::Seat::unlock() {
  std::lock_guard lock(shares_.mutex_);
  Job& job = job_->second;
  for (--job.working; !job.waiting.empty() && shares_.HasFreeTurn(job); job.waiting.pop_front()) {
    ++job.working;
    job.waiting.front()->has_turn_ = true;
    job.waiting.front()->turn_given_.notify_one();
  }
}

}  // namespace shardfeed::server
