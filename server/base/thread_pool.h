#ifndef SHARDFEED_SERVER_BASE_THREAD_POOL_H_
#define SHARDFEED_SERVER_BASE_THREAD_POOL_H_

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace shardfeed::server {

// Threads that help callers through their loops. Thread-safe.
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t size() const { return threads_.size(); }

  // Runs task(0) to task(count - 1) on the calling thread and on whichever of the pool's are free, so it gets on even
  // when none is. After a failure no further task starts, and the error of the lowest index is returned.
  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task);

 private:
  struct Loop;

  void RunNext(Loop& loop, std::unique_lock<std::mutex>& lock);
  void Help();

  std::mutex mutex_;
  std::condition_variable work_;
  std::list<Loop*> loops_;  // Those with tasks left to start.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_THREAD_POOL_H_
