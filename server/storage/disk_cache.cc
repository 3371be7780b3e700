#include "server/storage/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/arithmetic.h"
#include "common/posix_io.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kPage = DiskCache::kPage;
constexpr uint64_t kCell = DiskCache::kCell;
constexpr char kCellExtension[] = ".cell1";  // The digit is the version of the format.

// Never 0, which stands for a page that is not there.
uint64_t Checksum(uint64_t file, uint64_t offset, const std::byte* page) {
  return XXH3_64bits_withSeed(page, kPage, file + offset * 0x9e3779b97f4a7c15) | 1;
}

bool WriteAllAt(int descriptor, uint64_t offset, std::span<const std::byte> bytes) {
  return lseek(descriptor, static_cast<off_t>(offset), SEEK_SET) >= 0 && WriteAll(descriptor, bytes);
}

// Returns 0, or errno.
int WriteCell(const std::filesystem::path& path, uint64_t offset, std::span<const std::byte> bytes,
              std::span<const uint64_t> checksums) {
  const Descriptor cell(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const std::array<std::byte, kPage> zeros{};
  const bool written = cell.valid() && WriteAllAt(cell.get(), kPage + offset, bytes) &&
                       WriteAll(cell.get(), std::span(zeros).first(checksums.size() * kPage - bytes.size())) &&
                       WriteAllAt(cell.get(), offset / kPage * sizeof(uint64_t), std::as_bytes(checksums));
  return written ? 0 : errno;
}

// It gives up on a daemon that has been stopped while it held the lock. Going without costs only the exactness of the
// limit.
bool Lock(int descriptor, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return true;
}

}  // namespace

const DiskCache::OpenCell& DiskCache::Reader::Cell(uint64_t number, bool must_be_fresh) {
  constexpr time_t kSecondsBetweenTouches = 10;
  static_assert(sizeof(OpenCell::checksums) == kPage);
  if (cell_ != nullptr && number == number_ && (is_fresh_ || !must_be_fresh)) return *cell_;
  number_ = number;
  is_fresh_ = false;
  if (std::lock_guard lock(cache_.open_mutex_); !must_be_fresh) {
    if (const auto found = cache_.open_.find({file_, number}); found != cache_.open_.end()) {
      return *(cell_ = found->second);
    }
  }
  const auto cell = std::make_shared<OpenCell>();
  cell_ = cell;
  is_fresh_ = true;
  cell->descriptor =
      Descriptor(cache_.limit_ == 0 ? -1 : open(cache_.CellPath(file_, number).c_str(), O_RDONLY | O_CLOEXEC));
  const int descriptor = cell->descriptor.get();
  if (descriptor < 0 || !ReadAllAt(descriptor, 0, std::as_writable_bytes(std::span(cell->checksums)))) {
    cell->checksums = {};
    return *cell;
  }
  if (struct stat info{}; fstat(descriptor, &info) == 0 && time(nullptr) - info.st_mtime > kSecondsBetweenTouches) {
    futimens(descriptor, nullptr);
  }
  std::lock_guard lock(cache_.open_mutex_);
  if (cache_.open_.size() < cache_.most_open_ || cache_.open_.contains({file_, number})) {
    cache_.open_[{file_, number}] = cell;
  }
  return *cell;
}

void DiskCache::CloseCells() const {
  decltype(open_) closing;
  std::lock_guard lock(open_mutex_);
  closing.swap(open_);
}

void DiskCache::Reader::Read(const ByteRange& range, std::vector<ByteRange>& missing) {
  constexpr uint64_t kAtOnce = 128 << 10;  // So that it is still in the processor's cache when it is checked.
  static_assert(kCell % kAtOnce == 0);
  for (uint64_t done = 0; done < range.out.size();) {
    const uint64_t offset = range.offset + done;
    const uint64_t size = std::min(range.out.size() - done, kAtOnce - offset % kAtOnce);
    const ByteRange part{offset, range.out.subspan(done, size)};
    std::vector<ByteRange> lacking;
    ReadInCell(Cell(offset / kCell, false), part, lacking);
    if (!lacking.empty() && !is_fresh_) {
      lacking.clear();
      ReadInCell(Cell(offset / kCell, true), part, lacking);
    }
    for (const ByteRange& each : lacking) AppendRange(each, missing);
    done += size;
  }
}

void DiskCache::Reader::ReadInCell(const OpenCell& cell, const ByteRange& range, std::vector<ByteRange>& missing) {
  const uint64_t first = range.offset / kPage * kPage;
  const uint64_t end = range.offset + range.out.size();
  const uint64_t size = RoundUp(end, kPage) - first;
  std::byte* const pages = pages_.Ensure(size).data();
  const ssize_t got = cell.descriptor.valid()
                          ? pread(cell.descriptor.get(), pages, size, static_cast<off_t>(kPage + first % kCell))
                          : 0;
  for (uint64_t page = first; page < end; page += kPage) {
    const uint64_t from = std::max(page, range.offset);
    const ByteRange part{from, range.out.subspan(from - range.offset, std::min(page + kPage, end) - from)};
    const uint64_t stored = cell.checksums[page % kCell / kPage];
    if (stored != 0 && got >= static_cast<ssize_t>(page + kPage - first) &&
        stored == Checksum(file_, page, &pages[page - first])) {
      std::memcpy(part.out.data(), &pages[from - first], part.out.size());
    } else {
      AppendRange(part, missing);
    }
  }
}

void DiskCache::Reader::FindMissing(ByteSpan bytes, std::vector<ByteSpan>& missing) {
  for (uint64_t page = bytes.offset / kPage * kPage; page < bytes.end(); page += kPage) {
    if (Cell(page / kCell, true).checksums[page % kCell / kPage] != 0) continue;
    if (missing.empty() || missing.back().end() != page) missing.push_back({page, 0});
    missing.back().size += kPage;
  }
}

std::filesystem::path DiskCache::CellPath(uint64_t file, uint64_t cell) const {
  return folder_ / absl::StrFormat("%016x-%x%s", file, cell, kCellExtension);
}

absl::Status DiskCache::Full() const {
  if (folder_.empty()) return ResourceExhausted("there is no cache folder");
  return ResourceExhausted("the cache's limit of ", FormatSize(limit_), " is reached");
}

absl::Status DiskCache::Write(uint64_t file, uint64_t offset, std::span<const std::byte> bytes) {
  if (limit_ == 0) return Full();
  std::vector<uint64_t> checksums;
  for (uint64_t at = 0; at < bytes.size(); at += kPage) {
    if (bytes.size() - at >= kPage) {
      checksums.push_back(Checksum(file, offset + at, &bytes[at]));
    } else {
      std::array<std::byte, kPage> padded{};
      std::memcpy(padded.data(), &bytes[at], bytes.size() - at);
      checksums.push_back(Checksum(file, offset + at, padded.data()));
    }
  }
  const std::filesystem::path path = CellPath(file, offset / kCell);
  // Counted first, so that a crash or a page that is written twice leaves the count too high, which an eviction mends.
  const uint64_t size = (checksums.size() + (access(path.c_str(), F_OK) == 0 ? 0 : 1)) * kPage;
  std::unique_lock pins(pins_mutex_);
  const bool is_pinned = pins_.contains(file);
  pins.unlock();
  absl::Status status = TakeRoom(size, is_pinned);
  if (status.ok()) {
    int error = WriteCell(path, offset % kCell, bytes, checksums);
    if (error == ENOENT || error == ENOSPC ||
        error == EDQUOT) {  // The folder has gone, or the disk's limit is the lower one.
      if (std::unique_lock lock(usage_mutex_); AddCredit(size, is_pinned, error != ENOENT).ok()) {
        lock.unlock();
        error = WriteCell(path, offset % kCell, bytes, checksums);
      }
    }
    being_written_ -= size;
    if (error != 0) status = ResourceExhausted(ErrnoText(error));
  }
  failing_ = !status.ok();
  return status;
}

// Moves the bytes from the credit to what is being written.
absl::Status DiskCache::TakeRoom(uint64_t bytes, bool is_pinned) {
  for (uint64_t credit = credit_;; credit = credit_) {
    if (credit < bytes) {
      std::lock_guard lock(usage_mutex_);
      if (credit_ < bytes) SF_RETURN_IF_ERROR(AddCredit(bytes, is_pinned, false));
      continue;
    }
    being_written_ += bytes;
    if (credit_.compare_exchange_strong(credit, credit - bytes)) return absl::OkStatus();
    being_written_ -= bytes;
  }
}

// Makes the credit at least `bytes`. Another daemon's eviction forgets it, so it is a small part of the limit.
absl::Status DiskCache::AddCredit(uint64_t bytes, bool is_pinned, bool disk_is_full) {
  constexpr uint64_t kCreditsInLimit = 512;
  if (bytes > limit_) return Full();
  const Descriptor usage = OpenInFolder("usage");
  if (!usage.valid()) return ResourceExhausted(ErrnoText(errno));
  is_lock_stuck_ = !Lock(usage.get(), std::chrono::milliseconds(is_lock_stuck_ ? 0 : 2000));

  uint64_t used = 0;
  const std::span<std::byte> counter = std::as_writable_bytes(std::span(&used, 1));
  const auto evict_down_to = [this](uint64_t target) {
    const uint64_t pending = being_written_;
    return EvictDownTo(target - std::min(target, pending)) + pending;
  };
  const uint64_t unspent = credit_.exchange(0);
  used = ReadAllAt(usage.get(), 0, counter) ? used - std::min(used, unspent) : evict_down_to(kSaturated);
  if (disk_is_full) {
    used = evict_down_to(kSaturated);
    used = evict_down_to(std::min(used / 10 * 9, used - std::min(used, 2 * bytes)));
  }
  if (SaturatingAdd(used, bytes) > limit_) used = evict_down_to(std::min(limit_ - bytes, limit_ / 10 * 9));
  const uint64_t credit =
      used + bytes > limit_ ? (is_pinned ? bytes : 0) : std::clamp(limit_ / kCreditsInLimit, bytes, limit_ - used);
  used += credit;
  WriteAllAt(usage.get(), 0, counter);
  used_ = used;
  credit_ = credit;
  return credit == 0 ? Full() : absl::OkStatus();
}

// Returns what is left.
uint64_t DiskCache::EvictDownTo(uint64_t target) {
  std::vector<std::tuple<time_t, int64_t, uint64_t, std::string>> cells;  // When it was used, its bytes, and its name.
  uint64_t used = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder_, error), end; !error && at != end; at.increment(error)) {
    std::string name = at->path().filename();
    uint64_t file = 0;
    struct stat info {};
    if (!name.ends_with(kCellExtension) || !absl::SimpleHexAtoi(name.substr(0, 16), &file) ||
        stat(at->path().c_str(), &info) != 0) {
      continue;
    }
    used += info.st_blocks * 512;
    if (IsPinned(file)) continue;
    cells.emplace_back(info.st_mtim.tv_sec, info.st_mtim.tv_nsec, info.st_blocks * 512, std::move(name));
  }
  CloseCells();
  std::sort(cells.begin(), cells.end());
  for (const auto& [seconds, nanoseconds, bytes, name] : cells) {
    if (used > target && unlink((folder_ / name).c_str()) == 0) used -= bytes;
  }
  return used;
}

Descriptor DiskCache::OpenInFolder(const char* name) const {
  const auto open_it = [&] { return Descriptor(open((folder_ / name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)); };
  if (Descriptor file = open_it(); file.valid() || errno != ENOENT) return file;
  std::error_code ignored;
  std::filesystem::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), 0700);  // What it holds took credentials to fetch.
  return open_it();
}

// Returns the type of lock that the call gives back. Needs `pins_mutex_`.
int16_t DiskCache::LockPin(int command, int16_t type, uint64_t file) {
  if (!shared_pins_.valid() && limit_ > 0) shared_pins_ = OpenInFolder("pins");
  struct flock range {
    .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(file >> 2), .l_len = 1
  };
  return fcntl(shared_pins_.get(), command, &range) == 0 ? range.l_type : int16_t{F_UNLCK};
}

bool DiskCache::IsPinned(uint64_t file) {
  std::lock_guard lock(pins_mutex_);
  return pins_.contains(file) || LockPin(F_OFD_GETLK, F_WRLCK, file) != F_UNLCK;
}

DiskCache::Pin::Pin(DiskCache& cache, uint64_t file) : cache_(cache), file_(file) {
  std::lock_guard lock(cache_.pins_mutex_);
  if (cache_.pins_[file].holders++ == 0) cache_.LockPin(F_OFD_SETLK, F_RDLCK, file);
}

DiskCache::Pin::~Pin() {
  std::lock_guard lock(cache_.pins_mutex_);
  if (--cache_.pins_.at(file_).holders > 0) return;
  cache_.pinned_bytes_ -= cache_.pins_.extract(file_).mapped().bytes;
  cache_.LockPin(F_OFD_SETLK, F_UNLCK, file_);
}

absl::Status DiskCache::Grow(uint64_t file, uint64_t size) {
  const uint64_t bytes = RoundUp(size, kPage) + DivideRoundingUp(size, kCell) * kPage;
  std::lock_guard lock(pins_mutex_);
  Pinned& pinned = pins_.at(file);
  const uint64_t more = bytes - std::min(bytes, pinned.bytes);
  if (SaturatingAdd(pinned_bytes_, more) > limit_) return Full();
  pinned.bytes += more;
  pinned_bytes_ += more;
  return absl::OkStatus();
}

uint64_t DiskCache::room() const { return failing_ ? 0 : limit_ - pinned_bytes_; }

}  // namespace shardfeed::server
