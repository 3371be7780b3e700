#include "server/stream/producer.h"

#include <algorithm>
#include <deque>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/base/log.h"

namespace shardfeed::server {
namespace {

// Small batches get more than two slots, up to this many bytes or a 1,024th of the budget.
constexpr uint64_t kSmallQueueBytes = 1 << 20;
constexpr uint64_t kMostSlots = 64;

// Shared slots are the client's whole prefetch, and it holds some. So as memory allows there are more of them: up to
// this many, or this many bytes.
constexpr uint64_t kWantedSlots = 6;
constexpr uint64_t kWantedBytes = 8 << 20;

// How far ahead units are claimed, where that is done batch by batch.
constexpr uint64_t kLookAheadBytes = 24 << 20;
constexpr uint64_t kMostBatchesAhead = 16;

// A client that takes nothing for this long loses its read-ahead, so that the room goes to others. One that still
// reports is only slow, and has several times as long.
constexpr std::chrono::seconds kPauseAfter(2);
constexpr int kMostSlowWaits = 5;

void AddSpareSlots(BatchQueue::Room& room, uint64_t batch_bytes, const StreamContext& context, Admission& admission) {
  const uint64_t wanted =
      std::clamp(kWantedBytes / batch_bytes, std::max<uint64_t>(kWantedSlots, room.slots), kMostSlots);
  room.spare = admission.Spare(batch_bytes, wanted - room.slots, context.streams_in_job,
                               context.seat->Allowance(context.streams_in_job));
  context.seat->ChargeSpare(room.spare.bytes());
  room.slots += room.spare.bytes() / batch_bytes;
}

// Moves the slots to shared memory, if there is any to be had.
void Share(BatchQueue::Room& room, uint64_t batch_bytes) {
  absl::StatusOr<std::shared_ptr<const SharedSlots>> shared = SharedSlots::Create(room.slots, batch_bytes);
  if (!shared.ok()) return LogWarning(absl::StrCat("a stream goes by gRPC: ", shared.status().message()));
  room.shared = *std::move(shared);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Producer>> Producer::Start(const MemoryBudget& budget, Admission& admission,
                                                          std::unique_ptr<BatchSource> source, StreamContext context) {
  const BatchBounds bounds = source->bounds();
  const uint64_t batch = SaturatingAdd(bounds.bytes, SaturatingMultiply(bounds.samples, sizeof(uint64_t)));
  const uint64_t slots = std::clamp<uint64_t>(std::min(kSmallQueueBytes, budget.total() / 1024) / batch, 2, kMostSlots);
  const MemoryNeed need{bounds.samples,
                        SaturatingAdd(SaturatingMultiply(slots, batch), bounds.working_bytes),
                        source->Rooms(),
                        context.origin.settings.shuffle_bytes,
                        context.was_resumed,
                        bounds.bytes,
                        context.origin.hashes.contains(OrderInput::kBatching)};
  BatchQueue::Room room{.slots = slots, .for_one_batch = bounds.reserved(), .largest_batch = context.largest_batch};
  SF_ASSIGN_OR_RETURN(room.reservation, admission.Admit(need));
  SF_RETURN_IF_ERROR(context.seat->Charge(need));
  if (context.shares_memory) {
    AddSpareSlots(room, batch, context, admission);
    Share(room, batch);
  }
  admission.ExpectNewPages(room.reservation.bytes() + room.spare.bytes());
  return std::unique_ptr<Producer>(new Producer(std::move(source), std::move(context), std::move(room)));
}

Producer::Producer(std::unique_ptr<BatchSource> source, StreamContext context, BatchQueue::Room room)
    : source_(std::move(source)),
      context_(std::move(context)),
      queue_(std::make_shared<BatchQueue>(std::move(room))),
      thread_(&Producer::Run, this) {}

Producer::~Producer() {
  queue_->Close();
  thread_.join();
}

void Producer::Run() {
  const BatchBounds bounds = source_->bounds();
  const uint64_t cost = SaturatingAdd(bounds.bytes, bounds.working_bytes);
  const uint64_t ahead =
      source_->works_by_batch() ? std::clamp<uint64_t>(kLookAheadBytes / cost, 1, kMostBatchesAhead) : 0;
  for (uint64_t number = 0;; ++number) {
    source_->PlanAhead(ahead);
    if (!WaitForSlot()) return;
    const auto trainer_has_work = [&] {
      return !queue_->closed() && context_.record->HasUnconsumed(number, StreamRecord::Clock::now());
    };
    absl::StatusOr<ReadyBatch> batch = source_->Read(*queue_, *context_.seat, trainer_has_work);
    const bool ends = !batch.ok() || batch->is_last;
    if (batch.ok()) {
      context_.origin.cursor = batch->step.after;
      batch->state = EncodeState(context_.origin);
    }
    queue_->Push(std::move(batch));
    if (ends) return;
  }
}

// False if the queue has been closed.
bool Producer::WaitForSlot() {
  bool has_paused = false;
  for (int slow_waits = 0; !queue_->WaitForSlot(kPauseAfter);) {
    if (context_.record->IsReporting(StreamRecord::Clock::now()) && ++slow_waits < kMostSlowWaits) continue;
    source_->Pause();
    has_paused = true;
  }
  if (queue_->closed()) return false;
  if (has_paused) source_->Resume();
  return true;
}

}  // namespace shardfeed::server
