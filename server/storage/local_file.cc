#include "server/storage/local_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

#include "common/posix_io.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"

namespace shardfeed::server {
namespace {

using Clock = std::chrono::steady_clock;

// Reading through a gap up to this size costs less than another system call.
constexpr size_t kLargestGap = 4096;
constexpr size_t kMostVectors = 256;

// A longer row is read sooner by the kernel's own read-ahead than by asking for it.
constexpr size_t kLongestExpectedRow = 128 << 10;

// A file is taken to be in the page cache after so many reads in a row that needed no disk.
constexpr int kReadsToBeCached = 16;

absl::Status CannotOpen(const std::string& path, int error) {
  const std::string what = absl::StrCat(Printable(path), ": ", ErrnoText(error));
  if (error == ENOENT || error == ENOTDIR) return NotFound(what, "; check the path");
  if (error == EMFILE || error == ENFILE) return ResourceExhausted(what, "; raise the limit on open files");
  return FailedPrecondition(what, "; let the daemon's user read the file");
}

// Reads the first range, and those that follow it closely, in one call. Returns how many, or 0 with errno set.
size_t ReadNeighbours(int descriptor, std::span<const ByteRange> ranges) {
  std::array<std::byte, kLargestGap> gap;
  std::array<iovec, kMostVectors> vectors;
  size_t used = 0;
  size_t taken = 0;
  uint64_t end = ranges[0].offset;
  for (; taken < ranges.size() && used + 2 <= vectors.size(); ++taken) {
    const ByteRange& range = ranges[taken];
    if (range.offset < end || range.offset - end > kLargestGap) break;
    if (range.offset > end) vectors[used++] = {gap.data(), range.offset - end};
    vectors[used++] = {range.out.data(), range.out.size()};
    end = range.offset + range.out.size();
  }
  const auto first = static_cast<off_t>(ranges[0].offset);
  if (taken > 1 &&
      preadv(descriptor, vectors.data(), static_cast<int>(used), first) == static_cast<off_t>(end) - first) {
    return taken;
  }
  return ReadAllAt(descriptor, ranges[0].offset, ranges[0].out) ? 1 : 0;
}

// Rises when the thread reads what is not in the page cache.
int64_t DiskReadsOfThread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock + usage.ru_majflt;
}

bool IsOnLocalDisk(int descriptor) {
  struct statfs info {};
  const std::array<uint64_t, 5> local = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                         OVERLAYFS_SUPER_MAGIC};
  return fstatfs(descriptor, &info) == 0 && std::find(local.begin(), local.end(), info.f_type) != local.end();
}

class LocalFile : public ByteSource {
 public:
  LocalFile(std::string path, const struct stat& info, DescriptorPool& pool)
      : path_(std::move(path)), size_(info.st_size), modified_(info.st_mtim), changed_(info.st_ctim), pool_(pool) {}
  ~LocalFile() override { pool_.Erase(this); }

  const std::string& name() const override { return path_; }
  uint64_t size() const override { return size_; }

  // The change time catches a file that was rewritten and given its old modification time.
  std::string version() const override {
    return absl::StrCat(size_, " ", modified_.tv_sec, ".", modified_.tv_nsec, " ", changed_.tv_sec, ".",
                        changed_.tv_nsec);
  }

  absl::Status Read(std::span<const ByteRange> ranges) const override { return Read(ranges, false); }

  // A mapping is quicker only within the page cache. Outside it a fault reads other pages than the row's.
  absl::Status ReadRows(std::span<const ByteRange> ranges) const override {
    const int64_t before = DiskReadsOfThread();
    const bool is_cached = cached_reads_ >= kReadsToBeCached;
    absl::Status status = Read(ranges, is_cached);
    if (DiskReadsOfThread() != before) {
      cached_reads_ = 0;
    } else if (!is_cached) {
      ++cached_reads_;
    }
    return status;
  }

  void ExpectRows(std::span<const ByteRange> ranges) const override {
    if (cached_reads_ >= kReadsToBeCached) return;
    const std::shared_ptr<const Descriptor> file = Open().value_or(nullptr);
    if (file == nullptr) return;
    const int64_t before = DiskReadsOfThread();
    for (const auto& [offset, out] : ranges) {
      if (out.size() > kLongestExpectedRow) continue;
      posix_fadvise(file->get(), static_cast<off_t>(offset), static_cast<off_t>(out.size()), POSIX_FADV_WILLNEED);
    }
    if (DiskReadsOfThread() != before) cached_reads_ = 0;
  }

  absl::Status CheckUnchanged(Clock::time_point since) const override {
    if (checked_.load(std::memory_order_relaxed) > since) return absl::OkStatus();
    const Clock::time_point now = Clock::now();
    struct stat info {};
    if (stat(path_.c_str(), &info) != 0) return Lost(errno);
    if (!IsThisVersion(info)) return Changed("changed");
    checked_.store(now, std::memory_order_relaxed);
    return absl::OkStatus();
  }

  std::optional<int64_t> modified() const override { return NanosecondsOf(modified_); }

  // The kernel grants no lease on such a file. It tells only the file's owner, and knows only of this host's writers.
  // Network file systems refuse a lease in the same way when they have none from their server.
  bool IsOpenForWriting() const override {
    const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    // A writer that comes before the descriptor is closed raises a signal, and this one does nothing.
    return fcntl(file.get(), F_SETSIG, SIGURG) == 0 && fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN &&
           IsOnLocalDisk(file.get());
  }

  absl::StatusOr<std::shared_ptr<const Descriptor>> Open() const override {
    if (std::shared_ptr<const Descriptor> open = pool_.Find(this)) return open;
    Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat info {};
    if (!file.valid() || fstat(file.get(), &info) != 0) return Lost(errno);
    if (!IsThisVersion(info)) return Changed("changed");
    cached_reads_ = 0;
    return pool_.Insert(this, std::move(file));
  }

 private:
  // What fails in a mapping is read again, which finds the cause.
  absl::Status Read(std::span<const ByteRange> ranges, bool may_map) const {
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const Descriptor> file, Open());
    const Clock::time_point start = Clock::now();
    if (may_map && CopyFromMapping(*file, ranges, start)) ranges = {};
    int error = 0;
    while (!ranges.empty() && error == 0) {
      const size_t taken = ReadNeighbours(file->get(), ranges);
      if (taken == 0) error = errno;
      ranges = ranges.subspan(taken);
    }
    pool_.reads.Add(Clock::now() - start);
    // Afterwards, because a writer sets the modification time before it changes a byte.
    struct stat info {};
    if (fstat(file->get(), &info) != 0) error = errno;
    if (info.st_mode != 0 && !IsThisVersion(info)) return Changed("changed");
    if (error == 0) return absl::OkStatus();
    if (error == ENODATA) return PastTheEnd(ranges[0].offset);
    pool_.Erase(this);  // A stale network handle is mended by opening the file again.
    return MarkLasting(DataLoss(Printable(path_), ": reading failed: ", ErrnoText(error), "; check its disk or mount"),
                       false);
  }

  // Not over a network, where a fault that waits for the server can hold up the whole process.
  bool CopyFromMapping(const Descriptor& file, std::span<const ByteRange> ranges, Clock::time_point now) const {
    std::call_once(disk_checked_, [&] { is_on_local_disk_ = IsOnLocalDisk(file.get()); });
    if (!is_on_local_disk_) return false;
    const std::shared_ptr<const MappedFile> mapped = pool_.mappings.Use(file, size_, now);
    return mapped != nullptr && mapped->Copy(ranges);
  }

  // Not the change time, which chmod or a new hard link moves too.
  bool IsThisVersion(const struct stat& info) const {
    return static_cast<uint64_t>(info.st_size) == size_ && info.st_mtim.tv_sec == modified_.tv_sec &&
           info.st_mtim.tv_nsec == modified_.tv_nsec;
  }

  absl::Status Changed(absl::string_view how) const { return LocalFileChanged(path_, how); }

  absl::Status Lost(int error) const { return error == ENOENT ? Changed("was removed") : CannotOpen(path_, error); }

  const std::string path_;
  const uint64_t size_;
  const timespec modified_;
  const timespec changed_;
  DescriptorPool& pool_;
  mutable std::atomic<Clock::time_point> checked_{};
  mutable std::atomic<int> cached_reads_ = 0;
  mutable std::once_flag disk_checked_;
  mutable bool is_on_local_disk_ = false;
};

}  // namespace

absl::Status LocalFileChanged(const std::string& path, absl::string_view how) {
  return MarkLasting(
      FailedPrecondition(Printable(path), ": the file ", how,
                         " while it was being served; reload the daemon (SIGHUP) to serve the files as they are now"));
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenLocalFile(const std::string& path, DescriptorPool& pool) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 || access(path.c_str(), R_OK) != 0) return CannotOpen(path, errno);
  if (!S_ISREG(info.st_mode)) return InvalidArgument(Printable(path), ": not a regular file; name a file on disk");
  return std::make_shared<const LocalFile>(path, info, pool);
}

}  // namespace shardfeed::server
