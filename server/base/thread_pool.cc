#include "server/base/thread_pool.h"

#include <algorithm>

#include "server/base/core_meter.h"

namespace shardfeed::server {

struct ThreadPool::Loop {
  absl::FunctionRef<absl::Status(size_t)> task;
  size_t count;
  CoreMeter* meter = CoreMeter::Current();
  std::list<Loop*>::iterator place = {};
  size_t next = 0;
  size_t running = 0;
  size_t failed_index = 0;
  absl::Status status = absl::OkStatus();
  std::condition_variable idle = {};
};

ThreadPool::ThreadPool(size_t threads) {
  for (size_t i = 0; i < threads; ++i) threads_.emplace_back([this] { Help(); });
}

ThreadPool::~ThreadPool() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status ThreadPool::ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> task) {
  if (count <= 1) return count == 0 ? absl::OkStatus() : task(0);
  Loop loop{.task = task, .count = count};
  std::unique_lock lock(mutex_);
  loop.place = loops_.insert(loops_.end(), &loop);
  for (size_t i = 0; i < std::min(count - 1, threads_.size()); ++i) work_.notify_one();
  while (loop.next < loop.count) RunNext(loop, lock);
  loop.idle.wait(lock, [&] { return loop.running == 0; });
  return loop.status;
}

void ThreadPool::RunNext(Loop& loop, std::unique_lock<std::mutex>& lock) {
  const size_t index = loop.next++;
  // Loops take turns, so that a long one does not starve the others.
  loop.next == loop.count ? void(loops_.erase(loop.place)) : loops_.splice(loops_.end(), loops_, loop.place);
  ++loop.running;
  lock.unlock();
  absl::Status status = [&] {
    const CoreMeter::Scope scope(loop.meter);
    return loop.task(index);
  }();
  lock.lock();
  if (!status.ok() && (loop.status.ok() || index < loop.failed_index)) {
    loop.status = std::move(status);
    loop.failed_index = index;
    if (std::exchange(loop.next, loop.count) < loop.count) loops_.erase(loop.place);
  }
  if (--loop.running == 0) loop.idle.notify_one();
}

void ThreadPool::Help() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_.wait(lock, [this] { return stopping_ || !loops_.empty(); });
    if (stopping_) return;
    RunNext(*loops_.front(), lock);
  }
}

}  // namespace shardfeed::server
