#include "server/stream/source/source_reader.h"

#include "server/base/hash.h"

namespace shardfeed::server {

SourceReader::SourceReader(const Resources& resources, std::shared_ptr<const ResolvedView> view,
                           const std::shared_ptr<SharedOrder>& order, const Schedule& schedule, const Company& company)
    : resources_(resources),
      view_(std::move(view)),
      order_(order),
      identity_(StableHash().AddNumber(view_->Identity()).AddNumber(view_->dataset().files_version()).value()),
      schedule_(schedule),
      streams_(company.streams),
      pass_(order->GetEpoch(schedule[0].epoch)),
      read_ahead_(resources, view_, order, schedule_, company.team) {
  if (view_->dataset().has_copies()) expanded_.emplace(view_, order_, schedule_);
}

Gatherer& SourceReader::gatherer(size_t worker) {
  while (gatherers_.size() <= worker) gatherers_.emplace_back(resources_, view_).SetMeter(pass_->meter);
  return gatherers_[worker];
}

void SourceReader::SetPass(uint64_t epoch) {
  if (pass_->number == epoch) return;
  pass_ = order_->GetEpoch(epoch);
  for (Gatherer& each : gatherers_) each.SetMeter(pass_->meter);
}

void SourceReader::Prefetch(uint64_t batch) {
  if (prefetcher_) {
    for (Gatherer& each : gatherers_) each.NoteMisses();
  } else if (view_->dataset().prefetch_room() > 0) {
    prefetcher_.emplace(view_, order_, schedule_, streams_);
  }
  if (prefetcher_) prefetcher_->Advance(batch);
}

Claims SourceReader::Enter(const Step& step, absl::FunctionRef<bool()> can_wait) {
  SetPass(step.epoch);
  if (expanded_ && step.valid > 0) {
    expanded_->MoveTo({step.epoch, step.first_position},
                      schedule_.Position(step, step.valid - 1) + 1 - step.first_position);
  }
  return read_ahead_.ClaimPools(step, pass_, can_wait);
}

void SourceReader::MoveTo(const MixtureOrder::Reach& reach) {
  if (reach.count == 0) return;
  Prefetch(schedule_.BatchAt(reach.first));
  if (std::exchange(claimed_, reach) == reach) return;
  SetPass(reach.first.epoch);
  if (expanded_) expanded_->MoveTo(reach.first, reach.count);
  read_ahead_.ClaimReach(reach.first, reach.count);
}

Claims SourceReader::ClaimBatch(const BatchPlan& plan, std::optional<uint64_t> epoch) {
  return read_ahead_.ClaimBatch(plan,
                                epoch.value_or(pass_->number) == pass_->number ? *pass_ : *order_->GetEpoch(*epoch));
}

void SourceReader::Pause() {
  read_ahead_.Pause();
  claimed_.reset();
}

}  // namespace shardfeed::server
