#include "server/storage/cached_copy.h"

#include <algorithm>
#include <deque>

#include "common/buffer.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_folder.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

class CachedCopy : public ByteSource, public std::enable_shared_from_this<CachedCopy> {
 public:
  // With no `queue` it is pinned for as long as it lives.
  CachedCopy(DiskCache& cache, CopySpec spec, FetchQueue* queue = nullptr, uint64_t size = 0)
      : cache_(cache),
        spec_(std::move(spec)),
        identity_(StableHash().AddText("copy").AddText(spec_.name).AddText(spec_.version).value()),
        queue_(queue),
        size_(size) {
    if (queue == nullptr) lasting_pin_.emplace(cache_, identity_);
  }

  const std::string& name() const override { return spec_.name; }
  uint64_t size() const override { return size_; }
  std::string version() const override { return spec_.version; }

  absl::Status CheckUnchanged(std::chrono::steady_clock::time_point since) const override {
    return spec_.original == nullptr ? absl::OkStatus() : spec_.original->CheckUnchanged(since);
  }

  absl::Status Read(std::span<const ByteRange> ranges) const override {
    constexpr int kMostRefills = 3;
    SF_RETURN_IF_ERROR(CheckWithin(ranges));
    std::vector<ByteRange> missing = TryRead(ranges);
    if (missing.empty()) return absl::OkStatus();
    const DiskCache::Pin pin(cache_, identity_);
    std::lock_guard lock(refill_mutex_);
    for (int refills = 0; !(missing = TryRead(missing)).empty(); ++refills) {
      if (refills == kMostRefills) return NoRoom(ResourceExhausted("its copy is evicted as soon as it is written"));
      SF_ASSIGN_OR_RETURN(const uint64_t size, Fill([](uint64_t, absl::string_view) { return absl::OkStatus(); }));
      if (size != size_) {
        return DataLoss(Printable(name()), ": its size is not what its cached index says; empty the cache folder");
      }
    }
    return absl::OkStatus();
  }

  bool is_deferred_copy() const override { return queue_ != nullptr; }

  absl::StatusOr<std::shared_ptr<const void>> Keep() const override {
    std::lock_guard lock(keeper_mutex_);
    std::shared_ptr<Keeper> keeper = keeper_.lock();
    if (keeper != nullptr || queue_ == nullptr) return keeper;
    keeper = std::make_shared<Keeper>(shared_from_this());
    SF_RETURN_IF_ERROR(NoRoom(cache_.Grow(identity_, size_)));
    keeper_ = keeper;
    queue_->Add(keeper, std::chrono::steady_clock::now());
    return keeper;
  }

  absl::Status SetSize(uint64_t size) {
    size_ = size;
    return NoRoom(cache_.Grow(identity_, size));
  }

  // Returns the size.
  absl::StatusOr<uint64_t> Fill(ByteSink watch) const {
    if (size_ > cache_.limit()) return NoRoom(cache_.Full());
    std::string cell;
    uint64_t written = 0;
    const auto flush = [&] {
      if (queue_ == nullptr) SF_RETURN_IF_ERROR(NoRoom(cache_.Grow(identity_, written + cell.size())));
      SF_RETURN_IF_ERROR(NoRoom(cache_.Write(identity_, written, std::as_bytes(std::span(cell)))));
      written += cell.size();
      cell.clear();
      return absl::OkStatus();
    };
    SF_RETURN_IF_ERROR(spec_.produce([&](uint64_t offset, absl::string_view bytes) {
      SF_RETURN_IF_ERROR(watch(offset, bytes));
      if (offset == 0) {
        written = 0;
        cell.clear();
      }
      while (!bytes.empty()) {
        const size_t taken = std::min<size_t>(bytes.size(), DiskCache::kCell - cell.size());
        cell.append(bytes.data(), taken);
        bytes.remove_prefix(taken);
        if (cell.size() == DiskCache::kCell) SF_RETURN_IF_ERROR(flush());
      }
      return absl::OkStatus();
    }));
    if (!cell.empty()) SF_RETURN_IF_ERROR(flush());
    return written;
  }

 private:
  // A failure shows when the copy is read.
  struct Keeper : FetchQueue::Job, std::enable_shared_from_this<Keeper> {
    explicit Keeper(std::shared_ptr<const CachedCopy> owner)
        : Job(1), copy(std::move(owner)), pin(copy->cache_, copy->identity_) {}

    void Run() override {
      std::lock_guard lock(copy->refill_mutex_);
      std::vector<ByteSpan> missing;
      DiskCache::Reader(copy->cache_, copy->identity_).FindMissing({0, copy->size_}, missing);
      const auto while_wanted = [this](uint64_t, absl::string_view) {
        return weak_from_this().use_count() > 1 ? absl::OkStatus()
                                                : absl::CancelledError();  // Its runner is one holder.
      };
      if (!missing.empty()) copy->Fill(while_wanted).IgnoreError();
    }

    const std::shared_ptr<const CachedCopy> copy;
    const DiskCache::Pin pin;
  };

  std::vector<ByteRange> TryRead(std::span<const ByteRange> ranges) const {
    DiskCache::Reader reader(cache_, identity_);
    std::vector<ByteRange> missing;
    for (const ByteRange& range : ranges) reader.Read(range, missing);
    return missing;
  }

  absl::Status NoRoom(const absl::Status& cause) const {
    if (cause.ok()) return cause;
    return ResourceExhausted(
        Printable(name()), ": ", spec_.reason, ", so it needs a whole copy in the cache folder",
        cache_.folder().empty() ? "" : " ", Printable(cache_.folder().string()),
        ", and there is no room: ", cause.message(), "; ",
        WayToCache(cause.message(), "raise --cache-size, or set --cache-dir to a folder with room"));
  }

  DiskCache& cache_;
  const CopySpec spec_;
  const uint64_t identity_;
  FetchQueue* const queue_;
  uint64_t size_;
  std::optional<DiskCache::Pin> lasting_pin_;
  mutable std::mutex refill_mutex_;
  mutable std::mutex keeper_mutex_;
  mutable std::weak_ptr<Keeper> keeper_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ByteSource>> MakeCopy(DiskCache& cache, CopySpec spec, ByteSink watch) {
  const auto copy = std::make_shared<CachedCopy>(cache, std::move(spec));
  SF_ASSIGN_OR_RETURN(const uint64_t size, copy->Fill(watch));
  SF_RETURN_IF_ERROR(copy->SetSize(size));
  return copy;
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenCopy(DiskCache& cache, CopySpec spec, uint64_t size) {
  const auto copy = std::make_shared<CachedCopy>(cache, std::move(spec));
  SF_RETURN_IF_ERROR(copy->SetSize(size));
  return copy;
}

std::shared_ptr<const ByteSource> DeferCopy(DiskCache& cache, FetchQueue& queue, CopySpec spec, uint64_t size) {
  return std::make_shared<CachedCopy>(cache, std::move(spec), &queue, size);
}

absl::Status ReadThrough(const ByteSource& source, ByteSink sink) {
  constexpr uint64_t kBlock = 1 << 20;
  constexpr uint64_t kMostAhead = 32 << 20;
  constexpr uint64_t kFilesAtOnce = 16;
  const Buffer block(std::min(kBlock, source.size()));
  std::deque<Tickets> ahead;
  for (uint64_t offset = 0; offset < source.size(); offset += kBlock) {
    const uint64_t horizon =
        std::min(source.size(), offset + std::min(kMostAhead, source.prefetch_room() / kFilesAtOnce));
    for (uint64_t next = offset + ahead.size() * kBlock; next < horizon; next += kBlock) {
      source.Prefetch({next, kBlock}, std::chrono::steady_clock::now(), ahead.emplace_back());
    }
    const std::span<std::byte> bytes = block.span().first(std::min(kBlock, source.size() - offset));
    SF_RETURN_IF_ERROR(source.ReadAt(offset, bytes));
    if (!ahead.empty()) ahead.pop_front();
    SF_RETURN_IF_ERROR(sink(offset, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
