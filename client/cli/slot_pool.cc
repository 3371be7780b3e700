#include "client/cli/slot_pool.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "common/status.h"

namespace shardfeed {
namespace {

// Slots are made this many at a time, or fewer if they are large.
constexpr uint64_t kSlotsAtOnce = 16;
constexpr uint64_t kBytesAtOnce = 64 << 20;

class SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  absl::StatusOr<Payload> Take(uint64_t size, uint64_t most_held) {
    std::lock_guard lock(mutex_);
    if (size > slot_bytes_) {
      slot_bytes_ = std::bit_ceil(size);
      free_.clear();
    }
    if (free_.empty()) {
      const uint64_t count = std::clamp<uint64_t>(kBytesAtOnce / slot_bytes_, 1, kSlotsAtOnce);
      SF_ASSIGN_OR_RETURN(const std::shared_ptr<const SharedSlots> slots, SharedSlots::Create(count, slot_bytes_));
      for (uint64_t number = 0; number < count; ++number) free_.push_back({slots, number});
    }
    const Slot slot = std::move(free_.back());
    free_.pop_back();
    const auto give_back = [self = shared_from_this(), slot](std::byte*) {
      std::lock_guard lock(self->mutex_);
      if (slot.slots->slot_bytes() == self->slot_bytes_) self->free_.push_back(slot);
    };
    return Payload{{slot.slots->slot(slot.number), give_back}, slot.slots, most_held};
  }

 private:
  struct Slot {
    std::shared_ptr<const SharedSlots> slots;
    uint64_t number;
  };

  std::mutex mutex_;
  uint64_t slot_bytes_ = 4096;  // It only grows. Smaller slots go as they are given back.
  std::vector<Slot> free_;
};

}  // namespace

Allocator SharedAllocator(uint64_t most_held) {
  return [pool = std::make_shared<SlotPool>(), most_held](uint64_t size) { return pool->Take(size, most_held); };
}

}  // namespace shardfeed
