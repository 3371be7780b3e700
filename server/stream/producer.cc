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
// 6, or as many as fit in 8 MiB. With more, a client takes more at a time, which saves wake-ups. Beside decoding those
// cost little, so only other streams get up to 24 within 96 MiB.
uint64_t WantedSlots(uint64_t batch_bytes, bool decodes_by_batch) {
  const uint64_t least = decodes_by_batch ? 6 : std::clamp<uint64_t>((96 << 20) / batch_bytes, 6, 24);
  return std::clamp((8 << 20) / batch_bytes, least, kMostSlots);
}

// How far ahead units are claimed, where that is done batch by batch.
constexpr uint64_t kLookAheadBytes = 24 << 20;
constexpr uint64_t kMostBatchesAhead = 16;

// A client that takes nothing for this long loses its read-ahead, so that the room goes to others. One that still
// reports is only slow, and has several times as long.
constexpr std::chrono::seconds kPauseAfter(2);
constexpr int kMostSlowWaits = 5;

void AddSpareSlots(BatchQueue::Room& room, uint64_t batch_bytes, uint64_t wanted, const StreamContext& context,
                   Admission& admission) {
  room.spare = admission.Spare(batch_bytes, wanted - std::min<uint64_t>(wanted, room.slots), context.streams_in_job,
                               context.seat->Allowance(context.streams_in_job));
  context.seat->ChargeSpare(room.spare.bytes());
  room.slots += room.spare.bytes() / batch_bytes;
}

// Half the cores are left to decoding and to the trainers. Each further worker has two slots, and room to collate in.
size_t AddWorkers(BatchQueue::Room& room, uint64_t batch_bytes, uint64_t working_bytes, size_t cores,
                  const StreamContext& context, Admission& admission) {
  const uint64_t each = SaturatingAdd(SaturatingMultiply(2, batch_bytes), working_bytes);
  const uint64_t wanted = std::min(cores / 2 / context.streams_in_job, kMostSlots / 2);
  if (wanted <= 1) return 0;
  room.for_workers =
      admission.Spare(each, wanted - 1, context.streams_in_job, context.seat->Allowance(context.streams_in_job));
  context.seat->ChargeSpare(room.for_workers.bytes());
  const size_t workers = room.for_workers.bytes() / each;
  room.slots = std::max(room.slots, std::min(kMostSlots, room.slots + 2 * workers));
  return workers;
}

// Moves the slots to shared memory, if there is any to be had.
void Share(BatchQueue::Room& room, uint64_t batch_bytes) {
  absl::StatusOr<std::shared_ptr<const SharedSlots>> shared = SharedSlots::Create(room.slots, batch_bytes);
  if (!shared.ok()) return LogWarning(absl::StrCat("a stream goes by gRPC: ", shared.status().message()));
  room.shared = *std::move(shared);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Producer>> Producer::Start(const Resources& resources, Admission& admission,
                                                          std::unique_ptr<BatchSource> source, StreamContext context) {
  const BatchBounds bounds = source->bounds();
  const uint64_t batch = SaturatingAdd(bounds.bytes, SaturatingMultiply(bounds.samples, sizeof(uint64_t)));
  const uint64_t slots =
      std::clamp<uint64_t>(std::min(kSmallQueueBytes, resources.budget.total() / 1024) / batch, 2, kMostSlots);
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
    AddSpareSlots(room, batch, WantedSlots(batch, source->works_by_batch()), context, admission);
  }
  const size_t workers =
      1 + AddWorkers(room, batch, bounds.working_bytes, resources.threads.size() + 1, context, admission);
  if (context.shares_memory) Share(room, batch);
  admission.ExpectNewPages(room.reservation.bytes() + room.spare.bytes() + room.for_workers.bytes());
  return std::unique_ptr<Producer>(
      new Producer(std::move(source), std::move(context), std::move(room), resources.threads, workers));
}

Producer::Producer(std::unique_ptr<BatchSource> source, StreamContext context, BatchQueue::Room room,
                   ThreadPool& threads, size_t workers)
    : source_(std::move(source)),
      context_(std::move(context)),
      queue_(std::make_shared<BatchQueue>(std::move(room))),
      threads_(threads),
      workers_(workers),
      thread_(&Producer::Run, this) {}

Producer::~Producer() {
  queue_->Close();
  thread_.join();
}

void Producer::Run() {
  const CoreMeter::Scope scope(context_.seat->meter());
  const BatchBounds bounds = source_->bounds();
  const uint64_t cost = SaturatingAdd(bounds.bytes, bounds.working_bytes);
  const uint64_t ahead =
      source_->works_by_batch() ? std::clamp<uint64_t>(kLookAheadBytes / cost, 1, kMostBatchesAhead) : 0;
  for (uint64_t queued = 0;;) {
    source_->PlanAhead(ahead);
    if (!WaitForSlot() || !CoreMeter::WaitForQuota([this] { return !queue_->closed(); })) return;
    const auto trainer_has_work = [&] {
      return !queue_->closed() && context_.record->HasUnconsumed(queued, StreamRecord::Clock::now());
    };
    const size_t count = workers_ == 1 ? 1 : std::min(workers_, queue_->free_slots());
    std::vector<absl::StatusOr<PlannedBatch>> planned;
    while (planned.empty() || (planned.size() < count && planned.back().ok() && !planned.back()->is_last)) {
      if (!planned.empty()) source_->PlanAhead(ahead);
      planned.push_back(source_->Take(planned.size(), trainer_has_work));
    }
    queued += planned.size();
    if (!CollateAll(std::move(planned))) return;
  }
}

// Queues each batch as soon as those before it are. False once the last has been, or an error.
bool Producer::CollateAll(std::vector<absl::StatusOr<PlannedBatch>> planned) {
  std::vector<std::optional<absl::StatusOr<ReadyBatch>>> made(planned.size());
  std::mutex mutex;
  size_t next = 0;
  bool goes_on = true;
  const auto collate = [&](size_t i, bool may_borrow) {
    absl::StatusOr<ReadyBatch> own = planned[i].ok()
                                         ? source_->Collate(*planned[i], *queue_, may_borrow, context_.passes_over_bad)
                                         : planned[i].status();
    if (!may_borrow && absl::IsAborted(own.status())) return absl::OkStatus();
    std::lock_guard lock(mutex);
    for (made[i] = std::move(own); goes_on && next < made.size() && made[next]; ++next) {
      absl::StatusOr<ReadyBatch>& batch = *made[next];
      goes_on = batch.ok() && !batch->is_last;
      if (batch.ok()) {
        context_.origin.cursor = batch->step.after;
        source_->phases().Stamp(batch->step.after, context_.origin.hashes);
        batch->state = EncodeState(context_.origin);
      }
      queue_->Push(std::move(batch));
    }
    return absl::OkStatus();
  };
  std::lock_guard turn(*context_.seat);
  threads_.ForEach(planned.size(), [&](size_t i) { return collate(i, i == 0); }).IgnoreError();
  while (goes_on && next < made.size()) collate(next, true).IgnoreError();

  return goes_on;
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
