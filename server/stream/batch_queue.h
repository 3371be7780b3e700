#ifndef SHARDFEED_SERVER_STREAM_BATCH_QUEUE_H_
#define SHARDFEED_SERVER_STREAM_BATCH_QUEUE_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/buffer_recycler.h"
#include "common/shared_slots.h"
#include "server/base/memory_budget.h"
#include "server/batch/collator.h"
#include "server/plan/schedule.h"
#include "server/stream/source/source_use.h"

namespace shardfeed::server {

struct BadSample {
  uint64_t id;
  absl::Status fault;
};

struct ReadyBatch {
  Step step;
  std::string state;
  std::vector<uint64_t> ids;
  std::vector<TensorPlace> tensors;
  std::shared_ptr<const std::byte> bytes;  // Holds a slot of its queue for as long as it has a copy.
  uint64_t size = 0;
  std::optional<uint64_t> shared_slot;  // Set if the bytes lie in shared memory.
  double decodes_per_chunk = 0;         // In its epoch so far, for all streams of the order.
  bool is_last = false;
  std::vector<uint64_t> first_ids;  // Of a mixture's sources.
  std::vector<BadSample> bad;       // That would have been valid, or have just been left out of their spans.
  std::vector<uint64_t> draws;      // With weights, by id.
  uint64_t left_out = 0;            // Of its epoch so far, by lengths that were found as their spans were reached.
  std::map<size_t, SourceUse> sources;
};

// Carries one stream's batches from the thread that makes them to the one that sends them. A batch takes one of a few
// slots from when it is begun until it has left the process or its client has given it back, which bounds the bytes.
// Thread-safe.
class BatchQueue : public std::enable_shared_from_this<BatchQueue> {
 public:
  struct Room {
    size_t slots;
    MemoryBudget::Reservation reservation;
    MemoryBudget::Reservation spare;
    MemoryBudget::Reservation for_workers;  // Beyond the first.
    // Has as many slots, or is null. A client can write to it at any time, so nothing that is read back from a batch
    // may bear on anything but that batch's values.
    std::shared_ptr<const SharedSlots> shared;
    std::optional<uint64_t> for_one_batch;  // As for a BatchRoom.
    uint64_t largest_batch = UINT64_MAX;
  };

  explicit BatchQueue(Room room);

  const std::shared_ptr<const SharedSlots>& shared_slots() const { return room_.shared; }

  // Whether a slot is free or the queue is closed, after waiting at most `timeout` for that.
  bool WaitForSlot(std::chrono::milliseconds timeout);
  size_t free_slots() const;

  // Collates a batch in a free slot, and leaves the ids to the caller. An unusually large one waits for room, or
  // without `may_borrow` is Aborted: a later batch must not hold room that an earlier one is waiting for.
  absl::StatusOr<ReadyBatch> Fill(const BatchParts& parts, const Step& step, bool may_borrow = true);

  void Push(absl::StatusOr<ReadyBatch> batch);

  // Nothing if none comes within `timeout`.
  std::optional<absl::StatusOr<ReadyBatch>> Pop(std::chrono::milliseconds timeout);

  bool has_batch() const;

  // Drops what is queued, now and from now on.
  void Close();
  bool closed() const;

 private:
  // Where a thread waits for slots or batches. Waking it costs as much as a small batch does, so for a moment it holds
  // out for a group of them.
  class Waiter {
   public:
    // Whether `count` is above 0, after waiting at most about `timeout` for that.
    bool Wait(std::unique_lock<std::mutex>& lock, absl::FunctionRef<size_t()> count, size_t group,
              std::chrono::milliseconds timeout);

    // Releases the lock.
    void Notify(std::unique_lock<std::mutex>& lock, size_t count);

   private:
    std::condition_variable condition_;
    size_t awaited_ = 1;
    int waits_alone_ = 0;
  };

  // Each is at its most when nothing is gained by waiting for more.
  size_t FreeSlots() const { return closed_ ? SIZE_MAX : free_slots_.size(); }
  size_t ReadyBatches() const;

  std::byte* Allocate(uint64_t size, BatchRoom& room, ReadyBatch& batch);
  void Free(uint64_t slot);

  const Room room_;
  BufferRecycler recycler_;
  mutable std::mutex mutex_;
  Waiter for_slots_;
  Waiter for_batches_;
  std::vector<uint64_t> free_slots_;  // The latest last, being the likeliest to be in the processor's cache.
  std::deque<absl::StatusOr<ReadyBatch>> batches_;
  bool closed_ = false;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_BATCH_QUEUE_H_
