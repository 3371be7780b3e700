#include "server/stream/plain_source.h"

#include "common/status.h"

namespace shardfeed::server {

PlainSource::PlainSource(const Resources& resources, std::shared_ptr<const ResolvedView> view,
                         std::shared_ptr<SharedOrder> order, const Schedule& schedule, const Company& company)
    : view_(std::move(view)),
      order_(std::move(order)),
      schedule_(schedule),
      streams_in_job_(company.streams),
      read_ahead_(resources, view_, order_, schedule_, company.team),
      gatherer_(resources, view_) {}

void PlainSource::PlanAhead(uint64_t batches) {
  if (next_ == 0 && view_->dataset().prefetch_room() > 0) {
    prefetcher_.emplace(view_, order_, schedule_, streams_in_job_);
  }
  if (prefetcher_) prefetcher_->Advance(next_);
  if (prefetcher_ && next_ > 0) gatherer_.NoteMisses();
  while (planned_.size() <= batches && next_ + planned_.size() < schedule_.batches()) {
    planned_.push_back(Plan(next_ + planned_.size()));
  }
}

PlainSource::Planned PlainSource::Plan(uint64_t batch) {
  const Step step = schedule_[batch];
  if (epoch_ == nullptr || epoch_->number != step.epoch) epoch_ = order_->GetEpoch(step.epoch);
  std::vector<uint64_t> ids(step.samples);
  for (uint64_t i = 0; i < step.samples; ++i) {
    ids[i] = view_->samples().IdAt(epoch_->order.IdAt(schedule_.Position(step, i)));
  }
  Planned planned{step, epoch_, BatchPlan(*view_, std::move(ids))};
  planned.claims = read_ahead_.ClaimBatch(planned.plan, *epoch_);
  return planned;
}

void PlainSource::Pause() {
  read_ahead_.Pause();
  for (Planned& later : planned_) later.claims.clear();
}

void PlainSource::Resume() {
  for (Planned& later : planned_) later.claims = read_ahead_.ClaimBatch(later.plan, *later.epoch);
}

absl::StatusOr<ReadyBatch> PlainSource::Read(BatchQueue& queue, Shares::Seat& seat,
                                             absl::FunctionRef<bool()> can_wait) {
  Planned planned = std::move(planned_.front());
  planned_.pop_front();
  const Claims earlier_pools = read_ahead_.ClaimPools(planned.step, planned.epoch, can_wait);
  gatherer_.SetMeter(planned.epoch->meter);
  BatchParts parts;
  parts.parts.push_back({&gatherer_, std::move(planned.plan)});
  std::lock_guard turn(seat);
  SF_ASSIGN_OR_RETURN(ReadyBatch batch, queue.Fill(parts, planned.step));
  batch.ids = std::move(parts.parts[0].plan.ids);
  batch.decodes_per_chunk = planned.epoch->meter->DecodesPerUnit();
  batch.is_last = ++next_ == schedule_.batches();
  return batch;
}

}  // namespace shardfeed::server
