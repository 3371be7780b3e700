#include "server/batch/batch_room.h"

#include <chrono>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::Status BatchRoom::Grow() {
  std::lock_guard lock(mutex_);
  const uint64_t used = used_;
  if (used <= allowed_) return absl::OkStatus();
  std::optional<MemoryBudget::Reservation> more;
  if (may_borrow_) more = resources_.budget.Reserve(MemoryBudget::Use::kPrivate, used - allowed_);
  is_short_ |= !more;
  if (!more) return ResourceExhausted("there is no room for a batch");
  extra_.push_back(*std::move(more));
  resources_.cache.FitToBudget();
  allowed_ = used;
  return absl::OkStatus();
}

absl::Status BatchRoom::WaitForRoom(absl::FunctionRef<bool()> is_wanted) {
  constexpr std::chrono::milliseconds kLook(250);
  constexpr int kLooks = 240;
  MemoryBudget& budget = resources_.budget;
  const uint64_t needed = used_.exchange(0);
  extra_.clear();
  is_short_ = false;
  for (int look = 0; look < kLooks && needed <= budget.total() && is_wanted(); ++look) {
    if (auto more = budget.Reserve(MemoryBudget::Use::kPrivate, needed - *reserved_, kLook)) {
      extra_.push_back(*std::move(more));
      resources_.cache.FitToBudget();
      allowed_ = needed;
      return absl::OkStatus();
    }
  }
  return ResourceExhausted("a batch with a very long sample needs at least ", FormatSize(needed),
                           " but the daemon's --memory is ", FormatSize(budget.total()),
                           ", of which streams have reserved ", FormatSize(budget.reserved()),
                           "; lower --batch-size, cut or leave out long samples, or raise --memory");
}

}  // namespace shardfeed::server
