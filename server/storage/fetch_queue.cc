#include "server/storage/fetch_queue.h"

namespace shardfeed::server {

FetchQueue::~FetchQueue() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  work_.notify_all();
  ended_.wait(lock, [this] { return threads_.empty(); });
  lock.unlock();
  if (last_ended_.joinable()) last_ended_.join();
}

void FetchQueue::Add(const std::shared_ptr<Job>& job, Due due) {
  std::lock_guard lock(mutex_);
  if (job->has_started_ || due >= job->due_) return;
  job->due_ = due;
  waiting_.emplace(due, job);
  WakeWorker();
}

// Each worker that finds a job wakes the next.
void FetchQueue::WakeWorker() {
  if (waiting_.empty() || bytes_ >= most_bytes_ || stopping_) return;
  if (idle_ > 0) return work_.notify_one();
  if (threads_.size() == kMostInFlight) return;
  ++idle_;
  const auto self = threads_.emplace(threads_.end());
  *self = std::thread(&FetchQueue::Work, this, self);
}

void FetchQueue::Work(std::list<std::thread>::iterator self) {
  constexpr std::chrono::seconds kLongestIdle(10);
  const auto has_work = [this] { return stopping_ || (!waiting_.empty() && bytes_ < most_bytes_); };
  std::unique_lock lock(mutex_);
  while (work_.wait_for(lock, kLongestIdle, has_work) && !stopping_) {
    std::shared_ptr<Job> job = waiting_.extract(waiting_.begin()).mapped().lock();
    if (job == nullptr) continue;
    const bool runs = !std::exchange(job->has_started_, true);
    const uint64_t bytes = runs ? job->bytes_ : 0;
    bytes_ += bytes;
    --idle_;
    WakeWorker();
    lock.unlock();
    if (runs) job->Run();
    job.reset();
    lock.lock();
    ++idle_;
    bytes_ -= bytes;
  }
  --idle_;
  // Each thread joins the one that ended before it.
  std::thread earlier = std::exchange(last_ended_, std::move(*self));
  threads_.erase(self);
  ended_.notify_all();
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

}  // namespace shardfeed::server
