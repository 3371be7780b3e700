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

void Shares::SetQuotas(const std::map<std::string, Quota>& quotas) {
  std::lock_guard lock(mutex_);
  for (auto& [token, account] : accounts_) account.is_listed = false;
  for (const auto& [token, quota] : quotas) {
    Account& account = accounts_[token];
    account.quota = quota;
    account.is_listed = true;
    account.meter.SetQuota(quota.cores);
  }
}

std::map<std::string, Usage> Shares::UsageByToken() const {
  std::lock_guard lock(mutex_);
  std::map<std::string, Usage> all;
  for (const auto& [token, each] : accounts_) {
    if (each.is_listed) all[token] = {each.quota, each.seats, each.bytes, each.meter.seconds(), each.samples};
  }
  return all;
}

CoreMeter* Shares::MeterOf(const std::string& token) {
  std::lock_guard lock(mutex_);
  return token.empty() ? nullptr : &accounts_[token].meter;
}

bool Shares::IsPastQuota(const std::string& token) const {
  constexpr std::chrono::milliseconds kNearly(100);  // One that is held to its quota hovers about the limit.
  std::lock_guard lock(mutex_);
  const auto account = accounts_.find(token);
  return account != accounts_.end() && account->second.meter.paid_until() + kNearly > CoreMeter::Clock::now();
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
  Account& account = accounts_[name.token];
  if (account.quota.streams > 0 && account.seats >= account.quota.streams) {
    return ResourceExhausted("the token ", Quoted(name.token), " is at its quota of ", CountOf(account.seats, "stream"),
                             "; use fewer workers, end another of its jobs, or ask the daemon's admin for more");
  }
  job = jobs_.try_emplace(name).first;
  job->second.account = &account;
  ++account.seats;
  ++job->second.seats;
  ++seats_;
  return std::make_unique<Seat>(*this, job);
}

absl::StatusOr<std::shared_ptr<void>> Shares::EnterToAsk(const std::string& token) {
  constexpr uint64_t kMostAskers = 4096;  // For each token, so that none can shut out the others.
  std::unique_lock lock(mutex_);
  std::atomic<uint64_t>& askers = accounts_[token].askers;
  lock.unlock();
  std::shared_ptr<void> place(this, [&askers](void*) { --askers; });
  if (++askers <= kMostAskers) return place;
  return ResourceExhausted("the daemon is at its limit of ", FormatCount(kMostAskers),
                           " questions about orders; try again, or add a replica");
}

Shares::Seat::~Seat() {
  std::lock_guard lock(shares_.mutex_);
  Job& job = job_->second;
  for (const void* key : charged_) {
    if (--job.charged[key].seats > 0) continue;
    const uint64_t bytes = job.charged.extract(key).mapped().bytes;
    job.bytes -= bytes;
    job.account->bytes -= bytes;
  }
  --job.account->seats;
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
  Account& account = *job.account;
  const uint64_t of_token = account.bytes + total - job.bytes;
  if (account.quota.memory > 0 && of_token > account.quota.memory) {
    return ResourceExhausted(
        "the jobs of token ", Quoted(job_->first.token), " would reserve ", FormatSize(of_token),
        ", over its quota of ", FormatSize(account.quota.memory),
        "; lower --shuffle-bytes or --batch-size, end another job, or ask the daemon's admin for more");
  }
  job.bytes = total;
  account.bytes = of_token;
  for (const auto& [key, bytes] : parts) {
    ++job.charged.try_emplace(key, Charged{bytes}).first->second.seats;
    charged_.push_back(key);
  }
  return absl::OkStatus();
}

uint64_t Shares::Seat::Allowance(uint64_t streams) const {
  std::lock_guard lock(shares_.mutex_);
  const uint64_t limit = shares_.limits_.job_memory;
  uint64_t left = limit - std::min(limit, job_->second.bytes);
  // Spare room must leave most of a quota to the token's other jobs.
  if (const Account& account = *job_->second.account; account.quota.memory > 0) {
    left = std::min(left, (account.quota.memory - std::min(account.quota.memory, account.bytes)) / 4);
  }
  return left / std::max(streams, job_->second.seats);
}

CoreMeter* Shares::Seat::meter() const { return shares_.MeterOf(job_->first.token); }

std::map<const void*, uint64_t> Shares::Seat::reserved() const {
  std::lock_guard lock(shares_.mutex_);
  std::map<const void*, uint64_t> parts;
  for (const void* key : charged_) parts[key] = job_->second.charged.at(key).bytes;
  return parts;
}

void Shares::Seat::NoteSent(uint64_t samples) const { job_->second.account->samples += samples; }

void Shares::Seat::ChargeSpare(uint64_t bytes) {
  std::lock_guard lock(shares_.mutex_);
  job_->second.bytes += bytes;
  job_->second.account->bytes += bytes;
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
