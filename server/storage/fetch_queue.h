#ifndef SHARDFEED_SERVER_STORAGE_FETCH_QUEUE_H_
#define SHARDFEED_SERVER_STORAGE_FETCH_QUEUE_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "server/storage/byte_source.h"

namespace shardfeed::server {

// Runs one server's fetches, the earliest due first, many at once. Its threads start when needed and end when idle.
// Thread-safe.
class FetchQueue {
 public:
  static constexpr size_t kMostInFlight = 64;

  class Job {
   public:
    explicit Job(uint64_t bytes) : bytes_(bytes) {}
    virtual ~Job() = default;
    virtual void Run() = 0;

   private:
    friend class FetchQueue;
    const uint64_t bytes_;
    Due due_ = Due::max();  // Guarded by the queue's lock, like the next.
    bool has_started_ = false;
  };

  explicit FetchQueue(uint64_t bytes_in_flight) : most_bytes_(bytes_in_flight) {}

  // Waits for the jobs that have started.
  ~FetchQueue();

  // The job runs once, unless nobody holds it by its turn. Adding it again can only make it due sooner.
  void Add(const std::shared_ptr<Job>& job, Due due);

 private:
  void WakeWorker();
  void Work(std::list<std::thread>::iterator self);

  const uint64_t most_bytes_;
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable ended_;
  std::multimap<Due, std::weak_ptr<Job>> waiting_;
  std::list<std::thread> threads_;
  std::thread last_ended_;
  size_t idle_ = 0;
  uint64_t bytes_ = 0;
  bool stopping_ = false;
};

// A queue for each server, so that one's outage does not hold up the others. Thread-safe.
class FetchQueues {
 public:
  explicit FetchQueues(uint64_t bytes_in_flight) : most_bytes_(bytes_in_flight) {}

  FetchQueue& Of(const std::string& origin) {
    std::lock_guard lock(mutex_);
    return queues_.try_emplace(origin, most_bytes_).first->second;
  }

 private:
  const uint64_t most_bytes_;
  std::mutex mutex_;
  std::map<std::string, FetchQueue> queues_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_FETCH_QUEUE_H_
