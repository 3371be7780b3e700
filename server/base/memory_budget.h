#ifndef SHARDFEED_SERVER_BASE_MEMORY_BUDGET_H_
#define SHARDFEED_SERVER_BASE_MEMORY_BUDGET_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

namespace shardfeed::server {

// The books of --memory. It allocates nothing: holders of reservations and the unit cache keep to its figures.
// Thread-safe, and must outlive its reservations.
class MemoryBudget {
 public:
  enum class Use {
    kPrivate,  // The holder allocates these bytes itself, so the cache shrinks by as many.
    kCached,   // Room that the cache must keep.
  };

  // Gives its bytes back when destroyed. Move-only.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Reservation&& other) noexcept { *this = std::move(other); }
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation();

    uint64_t bytes() const { return bytes_; }

   private:
    friend class MemoryBudget;
    MemoryBudget* budget_ = nullptr;
    Use use_ = Use::kPrivate;
    uint64_t bytes_ = 0;
  };

  explicit MemoryBudget(uint64_t total) : total_(total) {}

  // Empty if the bytes do not fit beside the other reservations within `patience`.
  std::optional<Reservation> Reserve(Use use, uint64_t bytes, std::chrono::milliseconds patience = {});

  uint64_t total() const { return total_; }
  uint64_t reserved() const { return std::min(total_, private_ + cached_); }

  // The most that the cache may hold now.
  uint64_t cache_room() const { return total_ - private_; }

 private:
  std::atomic<uint64_t>& Account(Use use) { return use == Use::kPrivate ? private_ : cached_; }

  const uint64_t total_;
  mutable std::mutex mutex_;
  std::condition_variable released_;
  std::atomic<uint64_t> private_ = 0;  // Both change only under the mutex.
  std::atomic<uint64_t> cached_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_MEMORY_BUDGET_H_
