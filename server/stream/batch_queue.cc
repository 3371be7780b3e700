#include "server/stream/batch_queue.h"

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

namespace {

constexpr size_t kGroups = 4;  // In a queue's slots.
constexpr std::chrono::milliseconds kGroupWait(4);
// A group may never come, as when a client keeps most slots. Then this many waits go by before the next try.
constexpr int kWaitsAlone = 16;

}  // namespace

bool BatchQueue::Waiter::Wait(std::unique_lock<std::mutex>& lock, absl::FunctionRef<size_t()> count, size_t group,
                              std::chrono::milliseconds timeout) {
  if (count() > 0) return true;
  const auto has_enough = [&] { return count() >= awaited_; };
  if (waits_alone_ > 0) {
    --waits_alone_;
  } else if (group > 1) {
    awaited_ = group;
    if (!condition_.wait_for(lock, kGroupWait, has_enough) && count() < group / 2 + 1) waits_alone_ = kWaitsAlone;
    awaited_ = 1;
  }
  return condition_.wait_for(lock, timeout, has_enough);
}

void BatchQueue::Waiter::Notify(std::unique_lock<std::mutex>& lock, size_t count) {
  const bool wakes = count >= awaited_;
  lock.unlock();
  if (wakes) condition_.notify_one();
}

BatchQueue::BatchQueue(Room room) : room_(std::move(room)), recycler_(room_.reservation.bytes() + room_.spare.bytes()) {
  for (uint64_t slot = room_.slots; slot > 0; --slot) free_slots_.push_back(slot - 1);
}

bool BatchQueue::WaitForSlot(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return for_slots_.Wait(
      lock, [this] { return FreeSlots(); }, room_.slots / kGroups, timeout);
}

size_t BatchQueue::free_slots() const {
  std::lock_guard lock(mutex_);
  return free_slots_.size();
}

std::byte* BatchQueue::Allocate(uint64_t size, BatchRoom& room, ReadyBatch& batch) {
  std::unique_lock lock(mutex_);
  const uint64_t slot = free_slots_.back();
  free_slots_.pop_back();
  lock.unlock();
  std::shared_ptr<std::vector<MemoryBudget::Reservation>> extra;
  std::shared_ptr<Buffer> buffer;
  if (room_.shared != nullptr && size <= room_.shared->slot_bytes()) {
    batch.shared_slot = slot;  // What was borrowed ends with collating, since a client may keep the slot for long.
  } else {
    extra = std::make_shared<std::vector<MemoryBudget::Reservation>>(room.TakeExtra());
    buffer = extra->empty() ? recycler_.Take(size) : std::make_shared<Buffer>(size);
  }
  std::byte* const bytes = batch.shared_slot ? room_.shared->slot(slot) : buffer->data();
  batch.size = size;
  batch.bytes = {bytes, [self = shared_from_this(), slot, buffer = std::move(buffer),
                         extra = std::move(extra)](const std::byte*) mutable {
                   buffer.reset();
                   extra.reset();
                   self->Free(slot);
                 }};
  return bytes;
}

void BatchQueue::Free(uint64_t slot) {
  std::unique_lock lock(mutex_);
  free_slots_.push_back(slot);
  for_slots_.Notify(lock, FreeSlots());
}

absl::StatusOr<ReadyBatch> BatchQueue::Fill(const BatchParts& parts, const Step& step, bool may_borrow) {
  ReadyBatch batch{step};
  BatchRoom room(parts.parts[0].gatherer->resources(), room_.for_one_batch, may_borrow);
  const auto allocate = [&](uint64_t size) { return Allocate(size, room, batch); };
  absl::StatusOr<std::vector<TensorPlace>> tensors = Collate(parts, room, allocate);
  if (room.is_short() && !may_borrow) return absl::AbortedError("");
  while (room.is_short()) {
    SF_RETURN_IF_ERROR(room.WaitForRoom([this] { return !closed(); }));
    tensors = Collate(parts, room, allocate);
  }
  SF_ASSIGN_OR_RETURN(batch.tensors, std::move(tensors));
  if (batch.size <= room_.largest_batch) return batch;
  return ResourceExhausted("a batch with a very long sample takes ", FormatSize(batch.size), ", over the limit of ",
                           FormatSize(room_.largest_batch), "; ask for smaller batches, or raise limits.batch_bytes");
}

void BatchQueue::Push(absl::StatusOr<ReadyBatch> batch) {
  std::unique_lock lock(mutex_);
  if (closed_) return;
  batches_.push_back(std::move(batch));
  for_batches_.Notify(lock, ReadyBatches());
}

size_t BatchQueue::ReadyBatches() const {
  if (batches_.empty()) return 0;
  return free_slots_.empty() || !batches_.back().ok() || batches_.back()->is_last ? SIZE_MAX : batches_.size();
}

bool BatchQueue::has_batch() const {
  std::lock_guard lock(mutex_);
  return !batches_.empty();
}

std::optional<absl::StatusOr<ReadyBatch>> BatchQueue::Pop(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!for_batches_.Wait(
          lock, [this] { return ReadyBatches(); }, room_.slots / kGroups, timeout)) {
    return std::nullopt;
  }
  std::optional<absl::StatusOr<ReadyBatch>> batch = std::move(batches_.front());
  batches_.pop_front();
  return batch;
}

void BatchQueue::Close() {
  std::deque<absl::StatusOr<ReadyBatch>> dropped;
  std::unique_lock lock(mutex_);
  closed_ = true;
  dropped.swap(batches_);
  for_slots_.Notify(lock, FreeSlots());
}

bool BatchQueue::closed() const {
  std::lock_guard lock(mutex_);
  return closed_;
}

}  // namespace shardfeed::server
