#ifndef SHARDFEED_SERVER_STORAGE_DISK_CACHE_H_
#define SHARDFEED_SERVER_STORAGE_DISK_CACHE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "common/buffer.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// Pages of files that lie elsewhere, in a folder that daemons may share and anybody may empty. Thread-safe.
//
// A cell is a sparse file: a page of checksums, and then the pages that they cover. A checksum also covers the file's
// identity and the page's place, so whatever a crash or another writer tears reads as missing. The file `usage` counts
// the cells' bytes. A process takes room from that count under a lock, a little ahead, and writes with none. The cells
// that were used longest ago make room.
class DiskCache {
  // With its checksums as they were when it was opened: all 0 if it is not there.
  struct OpenCell {
    Descriptor descriptor;
    std::array<uint64_t, 512> checksums{};
  };

 public:
  static constexpr uint64_t kPage = 4096;
  static constexpr uint64_t kCell = kPage / sizeof(uint64_t) * kPage;

  // Reads one file, and keeps its last cell open. One thread at a time.
  class Reader {
   public:
    Reader(const DiskCache& cache, uint64_t file) : cache_(cache), file_(file) {}

    // Appends the parts of the range that it could not fill.
    void Read(const ByteRange& range, std::vector<ByteRange>& missing);

    // Appends the runs of pages that were never stored, of those that `bytes` touch. It does not check the others.
    void FindMissing(ByteSpan bytes, std::vector<ByteSpan>& missing);

   private:
    const OpenCell& Cell(uint64_t number, bool must_be_fresh);
    void ReadInCell(const OpenCell& cell, const ByteRange& range, std::vector<ByteRange>& missing);

    const DiskCache& cache_;
    const uint64_t file_;
    uint64_t number_ = 0;
    std::shared_ptr<const OpenCell> cell_;
    bool is_fresh_ = false;
    Buffer pages_;
  };

  // Keeps a file from eviction, by any process that shares the folder. It is written even if other processes' pins fill
  // the cache.
  class Pin {
   public:
    Pin(DiskCache& cache, uint64_t file);
    Pin(const Pin&) = delete;
    ~Pin();

   private:
    DiskCache& cache_;
    const uint64_t file_;
  };

  // With an empty `folder` it stores nothing. It keeps up to `open_cells` open for their next readers.
  DiskCache(std::filesystem::path folder, uint64_t limit, size_t open_cells)
      : folder_(std::move(folder)), limit_(folder_.empty() ? 0 : limit), most_open_(open_cells) {}

  // Call every few seconds, since an open cell takes room even when it has been removed, and does not count as used.
  void CloseCells() const;

  // The bytes start at a page, and lie within one cell. Only a file's last page may be short. Errors give the cause.
  absl::Status Write(uint64_t file, uint64_t offset, std::span<const std::byte> bytes);

  // Counts a pinned file's size. It fails if this process's pinned files would not all fit.
  absl::Status Grow(uint64_t file, uint64_t size);

  // The cause for a file that does not fit.
  absl::Status Full() const;

  // What is not pinned; 0 while writing fails.
  uint64_t room() const;

  const std::filesystem::path& folder() const { return folder_; }
  bool is_failing() const { return failing_; }
  uint64_t limit() const { return limit_; }

  // As of this process's last write.
  uint64_t used_bytes() const { return used_ - std::min<uint64_t>(used_, credit_); }

 private:
  struct Pinned {
    size_t holders = 0;
    uint64_t bytes = 0;
  };

  std::filesystem::path CellPath(uint64_t file, uint64_t cell) const;
  absl::Status TakeRoom(uint64_t bytes, bool is_pinned);
  absl::Status AddCredit(uint64_t bytes, bool is_pinned, bool disk_is_full);

  uint64_t EvictDownTo(uint64_t target);
  Descriptor OpenInFolder(const char* name) const;
  bool IsPinned(uint64_t file);
  int16_t LockPin(int command, int16_t type, uint64_t file);

  const std::filesystem::path folder_;
  const uint64_t limit_;
  const size_t most_open_;
  mutable std::mutex open_mutex_;
  mutable std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<const OpenCell>> open_;  // By file and number.
  std::mutex usage_mutex_;
  std::atomic<uint64_t> credit_ = 0;  // Counted in `usage`, and not yet written or being written.
  std::atomic<uint64_t> being_written_ = 0;
  std::atomic<uint64_t> used_ = 0;
  std::atomic<bool> failing_ = false;
  bool is_lock_stuck_ = false;  // Guarded by `usage_mutex_`.
  std::mutex pins_mutex_;
  std::map<uint64_t, Pinned> pins_;
  Descriptor shared_pins_;  // The file `pins`, in which a process locks a byte for each of its own.
  std::atomic<uint64_t> pinned_bytes_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_DISK_CACHE_H_
