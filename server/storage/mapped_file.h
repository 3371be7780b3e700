#ifndef SHARDFEED_SERVER_STORAGE_MAPPED_FILE_H_
#define SHARDFEED_SERVER_STORAGE_MAPPED_FILE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "server/storage/byte_source.h"

namespace shardfeed::server {

// A whole local file, mapped so that its rows are copied with no system call. Thread-safe.
class MappedFile {
 public:
  // Null if it can't be mapped.
  static std::shared_ptr<const MappedFile> Map(int descriptor, uint64_t size);

  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  uint64_t size() const { return size_; }

  // False if a range lies outside it, or a page can't be had because the file has shrunk or its disk fails. The last
  // page of a file that has shrunk reads as zeros, so check the size afterwards.
  bool Copy(std::span<const ByteRange> ranges) const;

 private:
  MappedFile(const std::byte* start, uint64_t size) : start_(start), size_(size) {}

  const std::byte* const start_;
  const uint64_t size_;
};

// Keeps files mapped up to a total size, since their page tables take a 512th of that. Thread-safe.
class MappingPool {
 public:
  using Clock = std::chrono::steady_clock;

  // The total for a daemon with this --memory. It is 0 under a limit on address space, which is left to the heap.
  static uint64_t RoomFor(uint64_t memory);

  explicit MappingPool(uint64_t room) : room_(room) {}

  // Maps the file if it is not yet. Null if there is no room, even without those that have been idle a minute.
  std::shared_ptr<const MappedFile> Use(const Descriptor& descriptor, uint64_t size, Clock::time_point now);
  // Call before the descriptor closes.
  void Erase(const Descriptor& descriptor);

 private:
  struct Entry {
    std::shared_ptr<const MappedFile> file;
    Clock::time_point used;
  };

  std::mutex mutex_;
  uint64_t room_;  // That is left.
  std::unordered_map<int, Entry> entries_;
  Clock::time_point next_sweep_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_MAPPED_FILE_H_
