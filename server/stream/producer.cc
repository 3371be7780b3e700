#include "server/stream/producer.h"

#include <algorithm>
#include <deque>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/base/log.h"
#include "server/stream/prefetcher.h"

namespace shardfeed::server {
namespace {

// Small batches get more than two slots, up to this many bytes or a 1,024th of the budget.
constexpr uint64_t kSmallQueueBytes = 1 << 20;
constexpr uint64_t kMostSlots = 64;

// Shared slots are the client's whole prefetch, and it holds some. As memory allows, there are six or this many bytes.
constexpr uint64_t kSharedSlots = 6;
constexpr uint64_t kSharedQueueBytes = 4 << 20;

// How far ahead bands are claimed, where that is done batch by batch.
constexpr uint64_t kLookAheadBytes = 24 << 20;
constexpr uint64_t kMostBatchesAhead = 16;

// A client that takes nothing for this long loses its read-ahead, so that the room goes to others. One that still
// reports is only slow, and has several times as long.
constexpr std::chrono::seconds kPauseAfter(2);
constexpr int kMostSlowWaits = 5;

// Moves the slots to shared memory, and adds some. If there is none to be had, it leaves them as they are.
void Share(BatchQueue::Room& room, uint64_t batch_bytes, uint64_t streams_in_job, Admission& admission) {
  const uint64_t wanted =
      std::clamp(kSharedQueueBytes / batch_bytes, std::max<uint64_t>(kSharedSlots, room.slots), kMostSlots);
  MemoryBudget::Reservation spare = admission.Spare(batch_bytes, wanted - room.slots, streams_in_job);
  absl::StatusOr<std::shared_ptr<const SharedSlots>> shared =
      SharedSlots::Create(room.slots + spare.bytes() / batch_bytes, batch_bytes);
  if (!shared.ok()) return LogWarning(absl::StrCat("a stream goes by gRPC: ", shared.status().message()));
  room = {(*shared)->count(), std::move(room.reservation), std::move(spare), *std::move(shared)};
}

}  // namespace

struct Producer::Planned {
  Step step;
  std::shared_ptr<const Epoch> epoch;
  BatchPlan plan;
  Claims claims;
};

absl::StatusOr<std::unique_ptr<Producer>> Producer::Start(const Machinery& machinery, Admission& admission,
                                                          std::shared_ptr<const ResolvedView> view,
                                                          std::shared_ptr<SharedOrder> order, const Schedule& schedule,
                                                          StreamContext context) {
  const uint64_t samples = schedule.largest_batch();
  const uint64_t batch = SaturatingAdd(LargestBatchBytes(*view, samples), samples * sizeof(uint64_t));
  const uint64_t slots =
      std::clamp<uint64_t>(std::min(kSmallQueueBytes, machinery.budget.total() / 1024) / batch, 2, kMostSlots);
  MemoryNeed need{samples,
                  SaturatingAdd(SaturatingMultiply(slots, batch), CollationBytes(*view, samples)),
                  {&order->table_room()},
                  order->spec().settings.shuffle_bytes,
                  context.was_resumed,
                  LargestBatchBytes(*view, samples)};
  // Measuring the pools builds the tables.
  if (order->table_room().bytes > machinery.budget.total()) return admission.Admit(need).status();

  std::unique_ptr<Producer> producer(
      new Producer(machinery, std::move(view), std::move(order), schedule, std::move(context)));
  need.rooms = producer->read_ahead_.Rooms();
  BatchQueue::Room room{slots};
  SF_ASSIGN_OR_RETURN(room.reservation, admission.Admit(need));
  SF_RETURN_IF_ERROR(producer->context_.seat->Charge(need));
  if (producer->context_.shares_memory) Share(room, batch, producer->context_.streams_in_job, admission);
  producer->queue_ = std::make_shared<BatchQueue>(std::move(room));
  producer->thread_ = std::thread(&Producer::Run, producer.get());
  return producer;
}

Producer::Producer(const Machinery& machinery, std::shared_ptr<const ResolvedView> view,
                   std::shared_ptr<SharedOrder> order, const Schedule& schedule, StreamContext context)
    : view_(std::move(view)),
      order_(std::move(order)),
      schedule_(schedule),
      context_(std::move(context)),
      read_ahead_(machinery, view_, order_, schedule_, context_.team),
      gatherer_(machinery, view_) {}

Producer::~Producer() {
  if (!thread_.joinable()) return;
  queue_->Close();
  thread_.join();
}

void Producer::Run() {
  const uint64_t samples = schedule_.largest_batch();
  const uint64_t cost = SaturatingAdd(LargestBatchBytes(*view_, samples), CollationBytes(*view_, samples));
  const uint64_t ahead =
      read_ahead_.works_by_batch() ? std::clamp<uint64_t>(kLookAheadBytes / cost, 1, kMostBatchesAhead) : 0;
  std::optional<Prefetcher> prefetcher;
  if (view_->dataset().prefetch_room() > 0)
    prefetcher.emplace(gatherer_.machinery(), view_, order_, schedule_, context_.streams_in_job);
  std::deque<Planned> planned;
  int slow_waits = 0;
  for (uint64_t batch = 0; batch < schedule_.batches(); ++batch) {
    if (prefetcher) prefetcher->Advance(batch);
    if (prefetcher && batch > 0) gatherer_.NoteMisses();
    while (planned.size() <= ahead && batch + planned.size() < schedule_.batches()) {
      planned.push_back(Plan(batch + planned.size()));
    }
    bool has_paused = false;
    for (; !queue_->WaitForSlot(kPauseAfter); has_paused = true) {
      if (context_.record->IsReporting(StreamRecord::Clock::now()) && ++slow_waits < kMostSlowWaits) continue;
      read_ahead_.Pause();
      for (Planned& later : planned) later.claims.clear();
    }
    slow_waits = 0;
    if (queue_->closed()) return;
    for (Planned& later : planned) {
      if (has_paused) later.claims = read_ahead_.ClaimBatch(later.plan, *later.epoch);
    }
    absl::StatusOr<ReadyBatch> ready = Read(batch, std::move(planned.front()));
    planned.pop_front();
    const bool failed = !ready.ok();
    queue_->Push(std::move(ready));
    if (failed) return;
  }
}

Producer::Planned Producer::Plan(uint64_t batch) {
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

absl::StatusOr<ReadyBatch> Producer::Read(uint64_t number, Planned planned) {
  const auto trainer_has_work = [&] {
    return !queue_->closed() && context_.record->HasUnconsumed(number, StreamRecord::Clock::now());
  };
  const Claims earlier_pools = read_ahead_.ClaimPools(planned.step, planned.epoch, trainer_has_work);
  gatherer_.SetMeter(planned.epoch->meter);
  std::lock_guard turn(*context_.seat);
  SF_ASSIGN_OR_RETURN(ReadyBatch batch, queue_->Fill(gatherer_, planned.step, std::move(planned.plan)));
  context_.origin.cursor = planned.step.after;
  batch.state = EncodeState(context_.origin);
  batch.decodes_per_chunk = planned.epoch->meter->DecodesPerBlock();
  return batch;
}

}  // namespace shardfeed::server
