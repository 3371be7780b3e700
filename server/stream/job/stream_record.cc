#include "server/stream/job/stream_record.h"

#include <algorithm>

namespace shardfeed::server {
namespace {

constexpr std::chrono::seconds kWindow(2);

}  // namespace

StreamRecord::StreamRecord(StreamStatus start, bool client_reports, Traffic& traffic, Clock::time_point now)
    : start_(std::move(start)),
      client_reports_(client_reports),
      traffic_(traffic),
      started_(now),
      now_{now},
      recent_{now},
      older_{now},
      last_report_(now) {}

void StreamRecord::Advance(Clock::time_point now) {
  if (end_ || now < now_.at) return;
  if (phase_ == Phase::kAwaitingBatch) now_.awaiting_batch += now - now_.at;
  now_.at = now;
  if (now - recent_.at >= kWindow) older_ = std::exchange(recent_, now_);
}

void StreamRecord::SetPhase(Phase phase, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  Advance(now);
  phase_ = phase;
}

void StreamRecord::NoteSharedMemory() {
  std::lock_guard lock(mutex_);
  shares_memory_ = true;
}

void StreamRecord::NoteReserved(std::map<const void*, uint64_t> parts) {
  std::lock_guard lock(mutex_);
  reserved_ = std::move(parts);
}

void StreamRecord::NoteBadSamples(uint64_t count, std::string last) {
  std::lock_guard lock(mutex_);
  traffic_.bad_samples += count;
  bad_samples_ += count;
  last_bad_sample_ = std::move(last);
}

void StreamRecord::NoteSource(const std::string& name, const SourceUse& use) {
  std::lock_guard lock(mutex_);
  sources_[name].Add(use);
}

void StreamRecord::AddSourcesTo(std::map<std::string, SourceUse>& sums) const {
  std::lock_guard lock(mutex_);
  for (const auto& [name, use] : sources_) sums[name].Add(use);
}

void StreamRecord::NoteSending(const Step& step, uint64_t bytes, double decodes_per_chunk) {
  constexpr size_t kMostRemembered = 1 << 16;
  std::lock_guard lock(mutex_);
  traffic_.Add(step.samples, bytes);
  decodes_per_chunk_ = decodes_per_chunk;
  ++sent_;
  const Place place{step.epoch, step.number, step.steps_in_epoch};
  if (client_reports_) {
    unconsumed_.push_back(place);
    if (unconsumed_.size() > kMostRemembered) unconsumed_.pop_front();
    return;
  }
  consumed_ = place;
  now_.done = {sent_, now_.done.samples + step.samples, now_.done.bytes + bytes};
}

void StreamRecord::NoteReport(Progress consumed, Clock::duration waited, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  if (!client_reports_ || end_ || consumed.batches < now_.done.batches) return;
  now_.done = {std::min(consumed.batches, sent_), std::max(consumed.samples, now_.done.samples),
               std::max(consumed.bytes, now_.done.bytes)};
  for (; unconsumed_.size() > sent_ - now_.done.batches; unconsumed_.pop_front()) consumed_ = unconsumed_.front();
  const std::chrono::duration<double> span = std::max(now, last_report_) - last_report_;
  traffic_.trainer_seconds += span.count();
  traffic_.waited_seconds += std::clamp<std::chrono::duration<double>>(waited - now_.trainer_waited, {}, span).count();
  now_.trainer_waited = waited;
  last_report_ = now;
  Advance(now);
  reported_.notify_all();
}

bool StreamRecord::IsReporting(Clock::time_point now) const {
  std::lock_guard lock(mutex_);
  return client_reports_ && now - last_report_ <= kWindow;
}

bool StreamRecord::HasUnconsumed(uint64_t batches, Clock::time_point now) const {
  if (!IsReporting(now)) return false;
  std::lock_guard lock(mutex_);
  return now_.done.batches < batches;
}

bool StreamRecord::IsAtEpochEnd() const {
  std::lock_guard lock(mutex_);
  return consumed_ && consumed_->number + 1 == consumed_->steps_in_epoch;
}

bool StreamRecord::WaitUntilConsumed(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return reported_.wait_for(lock, timeout, [this] { return now_.done.batches == sent_; });
}

void StreamRecord::Warn(const std::string& kind, const std::string& text) {
  std::lock_guard lock(mutex_);
  if (std::count(warned_.begin(), warned_.end(), kind) > 0) return;
  warned_.push_back(kind);
  warnings_.push_back(text);
}

std::vector<std::string> StreamRecord::TakeWarnings() {
  std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

void StreamRecord::End(absl::Status status, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  Advance(now);
  if (end_) return;
  unconsumed_ = {};
  reserved_ = {};
  if (!status.ok() && !absl::IsCancelled(status)) ++traffic_.failures;
  end_ = std::move(status);
}

std::optional<StreamRecord::Clock::time_point> StreamRecord::ended_at() const {
  std::lock_guard lock(mutex_);
  return end_ ? std::optional(now_.at) : std::nullopt;
}

// A handler that is held up in sending can't tell a slow trainer from a slow network. The client's reports can.
Bottleneck StreamRecord::Limit(Clock::time_point now) const {
  const Clock::duration span = now_.at - older_.at;
  const bool awaits_batches = 2 * (now_.awaiting_batch - older_.awaiting_batch) >= span;
  if (!client_reports_) return awaits_batches ? Bottleneck::kStorage : Bottleneck::kTrainer;
  if (now - last_report_ > kWindow) return Bottleneck::kTrainer;  // It has been stopped.
  if (last_report_ == started_) return awaits_batches ? Bottleneck::kStorage : Bottleneck::kTrainer;
  if (5 * (now_.trainer_waited - older_.trainer_waited) < span) return Bottleneck::kTrainer;
  return awaits_batches ? Bottleneck::kStorage : Bottleneck::kNetwork;
}

StreamStatus StreamRecord::Status(Clock::time_point now) {
  std::lock_guard lock(mutex_);
  Advance(now);
  StreamStatus status = start_;
  status.done = now_.done;
  if (consumed_) {
    status.epoch = consumed_->epoch;
    status.step = consumed_->number + 1;
    status.steps_in_epoch = consumed_->steps_in_epoch;
  }
  const Totals since = end_ ? Totals{started_} : older_;
  if (const double seconds = std::chrono::duration<double>(now_.at - since.at).count(); seconds > 0) {
    status.samples_per_second = static_cast<double>(now_.done.samples - since.done.samples) / seconds;
    status.bytes_per_second = static_cast<double>(now_.done.bytes - since.done.bytes) / seconds;
  }
  status.decodes_per_chunk = decodes_per_chunk_;
  status.shares_memory = shares_memory_;
  status.waiting_on = Limit(now);
  status.end = end_;
  status.reserved = reserved_;
  if (end_) status.seconds_since_end = std::chrono::duration<double>(now - now_.at).count();
  status.bad_samples = bad_samples_;
  status.left_out = left_out_;
  status.last_bad_sample = last_bad_sample_;
  return status;
}

}  // namespace shardfeed::server
