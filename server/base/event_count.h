#ifndef SHARDFEED_SERVER_BASE_EVENT_COUNT_H_
#define SHARDFEED_SERVER_BASE_EVENT_COUNT_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

namespace shardfeed::server {

// Lets threads wait for a condition that has no one lock, and costs those who change it nothing while none waits.
class EventCount {
 public:
  // Returns once `attempt` does with true. It is made again after each notice.
  template <typename Attempt>
  void Until(Attempt attempt) {
    if (attempt()) return;
    ++waiters_;
    for (uint64_t seen = notices_; !attempt(); seen = notices_) {
      std::unique_lock lock(mutex_);
      noticed_.wait(lock, [&] { return notices_ != seen; });
    }
    --waiters_;
  }

  // Call after a change that is under a lock or is atomic.
  void NotifyOne() {
    if (Count()) noticed_.notify_one();
  }
  void NotifyAll() {
    if (Count()) noticed_.notify_all();
  }

 private:
  bool Count() {
    if (waiters_ == 0) return false;
    std::lock_guard lock(mutex_);
    ++notices_;
    return true;
  }

  std::atomic<size_t> waiters_ = 0;
  std::atomic<uint64_t> notices_ = 0;
  std::mutex mutex_;
  std::condition_variable noticed_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_EVENT_COUNT_H_
