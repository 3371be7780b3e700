#ifndef SHARDFEED_SERVER_STREAM_ADMISSION_H_
#define SHARDFEED_SERVER_STREAM_ADMISSION_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>

#include "absl/status/statusor.h"
#include "server/batch/units.h"
#include "server/stream/source/shared_order.h"

namespace shardfeed::server {

// What a request needs of the memory budget.
struct MemoryNeed {
  uint64_t batch_samples = 0;
  uint64_t batch_bytes = 0;  // For its batches, and for collating one.
  std::vector<SharedRoom*> rooms;
  uint64_t shuffle_bytes = 0;
  bool was_resumed = false;  // Then its state has fixed shuffle_bytes.
  uint64_t largest_batch = 0;
  bool is_by_tokens = false;
};

// Reserves all that a request needs, or nothing. Thread-safe.
class Admission {
 public:
  explicit Admission(const Resources& resources) : resources_(resources) {}

  // Returns the reservation for the batches, and leaves the others in their rooms. It waits a moment for streams that
  // are just ending. A refusal gives the figures and the settings to change.
  absl::StatusOr<MemoryBudget::Reservation> Admit(const MemoryNeed& need);

  // Room for what is good to have: as many `unit`s as fit in a quarter of what is unreserved, if each of `takers` took
  // the same, and in a quarter of `allowance`; at most `most_units`.
  MemoryBudget::Reservation Spare(uint64_t unit, uint64_t most_units, uint64_t takers, uint64_t allowance);

  // Call it before using `bytes` that were just reserved. Shared slots and large buffers can't lie in the holes that
  // the cache has left for them in the heap, so those go back to the kernel, or both would be resident.
  void ExpectNewPages(uint64_t bytes);

 private:
  std::optional<MemoryBudget::Reservation> TryAdmit(const MemoryNeed& need);
  absl::Status Refusal(const MemoryNeed& need);

  const Resources resources_;
  std::mutex mutex_;
  std::atomic<uint64_t> expected_since_trim_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_ADMISSION_H_
