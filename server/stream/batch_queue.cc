#include "server/stream/batch_queue.h"

#include "common/status.h"

namespace shardfeed::server {

BatchQueue::BatchQueue(Room room) : room_(std::move(room)), recycler_(room_.reservation.bytes()) {
  for (uint64_t slot = room_.slots; slot > 0; --slot) free_slots_.push_back(slot - 1);
}

bool BatchQueue::WaitForSlot(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return slot_freed_.wait_for(lock, timeout, [this] { return closed_ || !free_slots_.empty(); });
}

std::byte* BatchQueue::Allocate(uint64_t size, ReadyBatch& batch) {
  std::unique_lock lock(mutex_);
  const uint64_t slot = free_slots_.back();
  free_slots_.pop_back();
  lock.unlock();
  if (room_.shared != nullptr && size <= room_.shared->slot_bytes()) batch.shared_slot = slot;
  std::shared_ptr<Buffer> buffer = batch.shared_slot ? nullptr : recycler_.Take(size);
  std::byte* const bytes = batch.shared_slot ? room_.shared->slot(slot) : buffer->data();
  batch.size = size;
  batch.bytes = {bytes, [self = shared_from_this(), slot, buffer = std::move(buffer)](const std::byte*) mutable {
                   buffer.reset();
                   self->Free(slot);
                 }};
  return bytes;
}

void BatchQueue::Free(uint64_t slot) {
  std::unique_lock lock(mutex_);
  free_slots_.push_back(slot);
  // Small batches have many slots, and are made several to a wake-up. But a client may keep most shared ones.
  const bool wakes = room_.shared != nullptr || free_slots_.size() >= room_.slots / 2;
  lock.unlock();
  if (wakes) slot_freed_.notify_one();
}

absl::StatusOr<ReadyBatch> BatchQueue::Fill(const BatchParts& parts, const Step& step) {
  ReadyBatch batch{step};
  const auto allocate = [&](uint64_t size) { return Allocate(size, batch); };
  SF_ASSIGN_OR_RETURN(batch.tensors, Collate(parts, allocate));
  return batch;
}

void BatchQueue::Push(absl::StatusOr<ReadyBatch> batch) {
  std::unique_lock lock(mutex_);
  if (closed_) return;
  batches_.push_back(std::move(batch));
  lock.unlock();
  pushed_.notify_one();
}

std::optional<absl::StatusOr<ReadyBatch>> BatchQueue::Pop(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!pushed_.wait_for(lock, timeout, [this] { return !batches_.empty(); })) return std::nullopt;
  std::optional<absl::StatusOr<ReadyBatch>> batch = std::move(batches_.front());
  batches_.pop_front();
  return batch;
}

void BatchQueue::Close() {
  std::deque<absl::StatusOr<ReadyBatch>> dropped;
  std::lock_guard lock(mutex_);
  closed_ = true;
  dropped.swap(batches_);
  slot_freed_.notify_all();
}

bool BatchQueue::closed() const {
  std::lock_guard lock(mutex_);
  return closed_;
}

}  // namespace shardfeed::server
