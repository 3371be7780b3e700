#ifndef SHARDFEED_SERVER_BASE_MEMO_H_
#define SHARDFEED_SERVER_BASE_MEMO_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace shardfeed::server {

// Works a value out once for each of the latest few keys, since every rank asks, and several times. An error is not
// kept. Thread-safe.
template <typename T>
class Memo {
 public:
  absl::StatusOr<T> Get(uint64_t key, absl::FunctionRef<absl::StatusOr<T>()> make) {
    const std::shared_ptr<Slot> slot = SlotOf(key);
    std::lock_guard lock(slot->mutex);
    if (!slot->value.ok()) slot->value = make();
    return slot->value;
  }

 private:
  static constexpr size_t kMostKept = 16;

  struct Slot {
    std::mutex mutex;
    absl::StatusOr<T> value;
  };

  std::shared_ptr<Slot> SlotOf(uint64_t key) {
    std::lock_guard lock(mutex_);
    const auto found =
        std::find_if(slots_.begin(), slots_.end(), [key](const auto& each) { return each.first == key; });
    std::shared_ptr<Slot> slot = found != slots_.end() ? found->second : std::make_shared<Slot>();
    if (found != slots_.end()) slots_.erase(found);
    slots_.emplace_back(key, slot);
    if (slots_.size() > kMostKept) slots_.pop_front();
    return slot;
  }

  std::mutex mutex_;
  std::deque<std::pair<uint64_t, std::shared_ptr<Slot>>> slots_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_MEMO_H_
