#include "server/stream/batch_queue.h"

#include "common/status.h"

namespace shardfeed::server {

bool BatchQueue::WaitForSlot(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return slot_freed_.wait_for(lock, timeout, [this] { return closed_ || free_slots_ > 0; });
}

std::shared_ptr<std::byte> BatchQueue::Allocate(uint64_t size) {
  {
    std::lock_guard lock(mutex_);
    --free_slots_;
  }
  std::shared_ptr<Buffer> buffer = recycler_.Take(size);
  std::byte* const bytes = buffer->data();
  return {bytes, [self = shared_from_this(), buffer = std::move(buffer)](std::byte*) mutable {
            buffer.reset();
            std::lock_guard lock(self->mutex_);
            // Small batches have many slots, and are made several to a wake-up.
            if (++self->free_slots_ >= self->slots_ / 2) self->slot_freed_.notify_one();
          }};
}

absl::StatusOr<ReadyBatch> BatchQueue::Fill(Gatherer& gatherer, const Step& step, BatchPlan plan) {
  ReadyBatch batch{step};
  const auto allocate = [&](uint64_t size) {
    const std::shared_ptr<std::byte> bytes = Allocate(size);
    batch.bytes = bytes;
    batch.size = size;
    return bytes.get();
  };
  SF_ASSIGN_OR_RETURN(batch.tensors, Collate(gatherer, plan, allocate));
  batch.ids = std::move(plan.ids);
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
