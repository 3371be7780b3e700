#ifndef SHARDFEED_SERVER_BASE_STORE_THREADS_H_
#define SHARDFEED_SERVER_BASE_STORE_THREADS_H_

#include <array>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "server/base/thread_pool.h"

namespace shardfeed::server {

// Work that may wait for a store runs in a pool of that store's, so that its outage holds no thread which other work
// needs. Pool 0 is for work that only computes. Stores take the others in turn, and share them once all are taken.
inline constexpr size_t kPools = 16;

// Thread-safe.
class StoreThreads {
 public:
  struct Pool {
    size_t number = 0;
    ThreadPool* threads = nullptr;
  };

  // A pool starts when it is first asked for, with `size` threads.
  Pool PoolOf(const std::string& store, size_t size) {
    std::lock_guard lock(mutex_);
    const size_t number = numbers_.try_emplace(store, 1 + numbers_.size() % (kPools - 1)).first->second;
    if (!pools_[number]) pools_[number].emplace(size);
    return {number, &*pools_[number]};
  }

 private:
  std::mutex mutex_;
  std::map<std::string, size_t> numbers_;
  std::array<std::optional<ThreadPool>, kPools> pools_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_STORE_THREADS_H_
