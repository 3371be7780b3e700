#ifndef SHARDFEED_SERVER_BATCH_BATCH_ROOM_H_
#define SHARDFEED_SERVER_BATCH_BATCH_ROOM_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/status.h"
#include "server/batch/resources.h"

namespace shardfeed::server {

// Counts the memory that one batch takes. A stream reserves what its usual batch needs, and a larger one takes the rest
// from the budget for as long as it lives.
class BatchRoom {
 public:
  // Nothing is counted without `reserved`, which is for batches whose worst case has been reserved.
  BatchRoom(const Resources& resources, std::optional<uint64_t> reserved, bool may_borrow = true)
      : resources_(resources), reserved_(reserved), may_borrow_(may_borrow), allowed_(reserved.value_or(UINT64_MAX)) {}

  // Call before allocating. It never waits, since batches that wait while they hold memory could block each other.
  // Thread-safe.
  absl::Status Charge(uint64_t bytes) { return !reserved_ || (used_ += bytes) <= allowed_ ? absl::OkStatus() : Grow(); }

  // Whether a charge has failed. Then free all that the batch holds, call WaitForRoom, and begin it again.
  bool is_short() const { return is_short_; }
  absl::Status WaitForRoom(absl::FunctionRef<bool()> is_wanted);

  // Calls `work` until it has had enough room. Each call frees what it takes, unless it succeeds.
  absl::Status Run(absl::FunctionRef<absl::Status()> work, absl::FunctionRef<bool()> is_wanted) {
    absl::Status status = work();
    for (; is_short_; status = work()) SF_RETURN_IF_ERROR(WaitForRoom(is_wanted));
    return status;
  }

  // What it has taken beyond `reserved`.
  std::vector<MemoryBudget::Reservation> TakeExtra() { return std::move(extra_); }

 private:
  absl::Status Grow();

  const Resources& resources_;
  const std::optional<uint64_t> reserved_;
  const bool may_borrow_;
  std::atomic<uint64_t> used_ = 0;
  std::atomic<uint64_t> allowed_;
  std::mutex mutex_;
  bool is_short_ = false;
  std::vector<MemoryBudget::Reservation> extra_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_BATCH_ROOM_H_
