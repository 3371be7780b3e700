#include "server/storage/remote/remote_file.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <list>
#include <random>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_folder.h"
#include "server/base/hash.h"
#include "server/base/log.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {
namespace {

using Clock = std::chrono::steady_clock;

// A file that is read only from the cache is asked about this often, one file at a time.
constexpr std::chrono::seconds kRecheckInterval(10);

class RemoteFile : public ByteSource, public std::enable_shared_from_this<RemoteFile> {
 public:
  RemoteFile(Network& network, std::string name, std::string version, RemoteObject object)
      : network_(network),
        queue_(network.queues.Of(object.url().origin())),
        name_(std::move(name)),
        version_(std::move(version)),
        identity_(StableHash().AddText(object.url().name()).AddText(version_).value()),
        object_(std::move(object)) {}

  const std::string& name() const override { return name_; }
  uint64_t size() const override { return *object_.info().size; }
  std::string version() const override { return version_; }
  uint64_t prefetch_room() const override { return ignores_ranges_ ? 0 : network_.prefetch_room(); }

  absl::Status Read(std::span<const ByteRange> ranges) const override {
    SF_RETURN_IF_ERROR(CheckWithin(ranges));
    for (const ByteRange& range : ranges) network_.bytes_read += range.out.size();
    std::vector<ByteRange> missing = ReadCached(ranges);
    if (missing.empty()) return absl::OkStatus();
    if (!ignores_ranges_) {
      SF_ASSIGN_OR_RETURN(const bool is_filled, FetchAndWait(missing));
      if (is_filled) return absl::OkStatus();
    }
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> copy, WholeCopy());
    return copy->Read(missing);
  }

  void Prefetch(ByteSpan bytes, Due due, Tickets& tickets) const override {
    if (bytes.offset >= size() || ignores_ranges_) return;
    bytes.size = std::min(bytes.size, size() - bytes.offset);
    std::lock_guard lock(mutex_);
    if (!changed_.ok()) return;
    std::vector<ByteSpan> missing;
    DiskCache::Reader reader(network_.disk, identity_);
    Split(bytes, [&](ByteSpan part, const std::shared_ptr<Fetch>& fetch) {
      if (fetch == nullptr) return reader.FindMissing(part, missing);
      queue_.Add(fetch, due);
      tickets.push_back(fetch);
    });
    if (!missing.empty()) missing.back().size = std::min(missing.back().end(), size()) - missing.back().offset;
    network_.spare.FindMissing(identity_, missing);
    for (const ByteSpan& span : missing) Start(span, due, tickets);
  }

  absl::Status CheckUnchanged(Clock::time_point) const override {
    const Clock::time_point now = Clock::now();
    std::lock_guard lock(mutex_);
    if (changed_.ok() && now - confirmed_ > kRecheckInterval && !network_.is_rechecking.exchange(true)) {
      confirmed_ = now;
      recheck_ = std::make_shared<Recheck>(*this);
      queue_.Add(recheck_, now);
    }
    return changed_;
  }

 private:
  // A read that waits for fetches.
  struct Waiter {
    size_t deliveries = 0;
    bool is_filled = true;
    absl::Status status;
    std::condition_variable done;
  };

  // Whole pages of one cell. All but `bytes` are guarded by the file's lock.
  struct Fetch : FetchQueue::Job {
    Fetch(std::shared_ptr<const RemoteFile> owner, ByteSpan span)
        : Job(span.size), file(std::move(owner)), bytes(span) {}
    void Run() override { file->Complete(*this); }

    const std::shared_ptr<const RemoteFile> file;
    const ByteSpan bytes;
    std::list<std::pair<Waiter*, ByteRange>> deliveries;
  };

  struct Recheck : FetchQueue::Job {
    explicit Recheck(const RemoteFile& owner) : Job(0), file(owner.weak_from_this()), network(owner.network_) {}
    ~Recheck() override { network.is_rechecking = false; }

    void Run() override {
      const std::shared_ptr<const RemoteFile> owner = file.lock();
      if (owner == nullptr) return;
      const absl::Status status = owner->object_.Recheck();  // An outage is no change.
      std::lock_guard lock(owner->mutex_);
      if (RemoteObject::IsChanged(status)) owner->changed_ = status;
      owner->recheck_.reset();
    }

    const std::weak_ptr<const RemoteFile> file;
    Network& network;
  };

  std::vector<ByteRange> ReadCached(std::span<const ByteRange> ranges) const {
    DiskCache::Reader reader(network_.disk, identity_);
    std::vector<ByteRange> missing;
    for (const ByteRange& range : ranges) reader.Read(range, missing);
    if (!missing.empty()) network_.spare.Read(identity_, missing);
    return missing;
  }

  // Calls visit(part, the fetch that covers it or null) for the parts of `bytes` in turn. Needs the lock.
  template <typename Visit>
  void Split(ByteSpan bytes, Visit visit) const {
    uint64_t at = bytes.offset;
    auto next = pending_.upper_bound(at);
    if (next != pending_.begin()) --next;
    while (next != pending_.end() && next->first < bytes.end()) {
      const std::shared_ptr<Fetch> fetch = next->second.lock();
      next = fetch == nullptr ? pending_.erase(next) : std::next(next);
      if (fetch == nullptr || fetch->bytes.end() <= at) continue;
      const uint64_t first = std::max(at, fetch->bytes.offset);
      if (first > at) visit(ByteSpan{at, first - at}, nullptr);
      at = std::min(bytes.end(), fetch->bytes.end());
      visit(ByteSpan{first, at - first}, fetch);
    }
    if (at < bytes.end()) visit(ByteSpan{at, bytes.end() - at}, nullptr);
  }

  // `pages` have no fetch. Needs the lock.
  void Start(ByteSpan pages, Due due, Tickets& tickets) const {
    for (uint64_t at = pages.offset, end = 0; at < pages.end(); at = end) {
      end = std::min(pages.end(), RoundUp(at + 1, DiskCache::kCell));
      const auto fetch = std::make_shared<Fetch>(shared_from_this(), ByteSpan{at, end - at});
      pending_.erase(pending_.lower_bound(at), pending_.lower_bound(end));
      pending_[at] = fetch;
      queue_.Add(fetch, due);
      tickets.push_back(fetch);
    }
  }

  // False if the server ignored a range. `ignores_ranges_` can't tell that, since another reader may have reset it.
  absl::StatusOr<bool> FetchAndWait(const std::vector<ByteRange>& ranges) const {
    Waiter waiter;
    Tickets tickets;
    std::vector<std::shared_ptr<Fetch>> awaited;
    std::unique_lock lock(mutex_);
    SF_RETURN_IF_ERROR(changed_);
    const auto await_or_list = [&](std::span<const ByteRange> wanted) {
      std::vector<ByteRange> left;
      for (const ByteRange& range : wanted) {
        Split({range.offset, range.out.size()}, [&](ByteSpan span, const std::shared_ptr<Fetch>& fetch) {
          const ByteRange part{span.offset, range.out.subspan(span.offset - range.offset, span.size)};
          if (fetch == nullptr) return left.push_back(part);
          fetch->deliveries.emplace_back(&waiter, part);
          ++waiter.deliveries;
          network_.bytes_missed += span.size;
          queue_.Add(awaited.emplace_back(fetch), kDueNow);
        });
      }
      return left;
    };
    // A fetch may have ended since the cache was tried.
    std::vector<ByteRange> left = ReadCached(await_or_list(ranges));
    std::sort(left.begin(), left.end(), [](const ByteRange& a, const ByteRange& b) { return a.offset < b.offset; });
    std::vector<ByteSpan> pages;
    for (const ByteRange& range : left) {
      const uint64_t first = range.offset / DiskCache::kPage * DiskCache::kPage;
      const uint64_t end = std::min(size(), RoundUp(range.offset + range.out.size(), DiskCache::kPage));
      if (pages.empty() || first > pages.back().end()) pages.push_back({first, 0});
      pages.back().size = std::max(pages.back().end(), end) - pages.back().offset;
    }
    for (const ByteSpan& span : pages) Start(span, kDueNow, tickets);
    await_or_list(left);

    waiter.done.wait(lock, [&] { return waiter.deliveries == 0 || !waiter.status.ok(); });
    for (const std::shared_ptr<Fetch>& fetch : awaited) {
      fetch->deliveries.remove_if([&](const auto& delivery) { return delivery.first == &waiter; });
    }
    SF_RETURN_IF_ERROR(waiter.status);
    return waiter.is_filled;
  }

  void Complete(Fetch& fetch) const {
    // Its runner is one holder. Once it has left `pending_` it can gain no other.
    bool is_abandoned = false;
    const auto is_wanted = [&] {
      std::lock_guard lock(mutex_);
      is_abandoned = is_abandoned || pending_.at(fetch.bytes.offset).use_count() == 1;
      if (is_abandoned) Forget(fetch);
      return !is_abandoned;
    };
    absl::StatusOr<std::optional<std::string>> got = std::nullopt;
    // A proxy may answer with the whole file only while it lacks it.
    for (int tries = 0; tries < 3 && !ignores_ranges_ && got.ok() && !*got; ++tries) {
      got = object_.Get(fetch.bytes, is_wanted);
    }
    if (got.ok() && !*got) ignores_ranges_ = true;
    const bool has_bytes = got.ok() && *got;
    const bool is_stored = has_bytes && Store(fetch.bytes.offset, **got);

    std::lock_guard lock(mutex_);
    if (RemoteObject::IsChanged(got.status())) changed_ = got.status();
    if (got.ok()) confirmed_ = Clock::now();
    for (const auto& [waiter, range] : std::exchange(fetch.deliveries, {})) {
      if (has_bytes) std::memcpy(range.out.data(), &(**got)[range.offset - fetch.bytes.offset], range.out.size());
      waiter->is_filled &= has_bytes;
      waiter->status.Update(got.status());
      if (--waiter->deliveries == 0 || !got.ok()) waiter->done.notify_one();
    }
    if (has_bytes && !is_stored) network_.spare.Keep(identity_, fetch.bytes.offset, **std::move(got));
    Forget(fetch);
  }

  // Needs the lock.
  void Forget(const Fetch& fetch) const {
    const auto found = pending_.find(fetch.bytes.offset);
    if (found != pending_.end() && found->second.lock().get() == &fetch) pending_.erase(found);
  }

  bool Store(uint64_t offset, const std::string& bytes) const {
    DiskCache& disk = network_.disk;
    const absl::Status status = disk.Write(identity_, offset, std::as_bytes(std::span(bytes)));
    if (!status.ok() && disk.limit() > 0 && !network_.has_warned_of_disk.exchange(true)) {
      LogWarning(
          absl::StrCat(disk.folder().string(), ": ", status.message(), ", so remote data will be fetched again; ",
                       WayToCache(status.message(), "raise --cache-size, or set --cache-dir to a folder with room")));
    }
    return status.ok();
  }

  absl::StatusOr<std::shared_ptr<const ByteSource>> WholeCopy() const {
    std::lock_guard lock(mutex_);
    if (copy_ != nullptr) return copy_;
    const auto produce = [object = object_](ByteSink sink) { return object.GetWhole(sink); };
    auto copy = OpenCopy(network_.disk, {name_, version_, "its server ignores Range", produce}, size());
    if (copy.ok()) copy_ = *copy;
    ignores_ranges_ = copy.ok();  // Or the next reader tries ranges again.
    return copy;
  }

  Network& network_;
  FetchQueue& queue_;
  const std::string name_;
  const std::string version_;
  const uint64_t identity_;
  const RemoteObject object_;
  mutable std::atomic<bool> ignores_ranges_ = false;

  mutable std::mutex mutex_;
  mutable std::map<uint64_t, std::weak_ptr<Fetch>> pending_;  // By offset.
  mutable absl::Status changed_;
  mutable Clock::time_point confirmed_ = Clock::now();
  mutable std::shared_ptr<Recheck> recheck_;
  mutable std::shared_ptr<const ByteSource> copy_;
};

// Ranges of such a file can't be told to be of one version, so it is fetched in one piece, and only once.
absl::StatusOr<std::shared_ptr<const ByteSource>> CopyOnce(DiskCache& disk, const std::string& name,
                                                           const RemoteObject& object) {
  const auto produce = [object, name, is_spent = std::make_shared<bool>()](ByteSink sink) {
    if (!std::exchange(*is_spent, true)) return object.GetWhole(sink);
    return DataLoss(Printable(name),
                    ": its copy in the cache folder is lost, and its server does not tell whether it has ",
                    "changed; reload the daemon (SIGHUP)");
  };
  std::random_device random;
  return MakeCopy(disk,
                  {name, absl::StrCat(random(), ".", random(), ".", random()),
                   "its server gives neither an ETag nor Last-Modified", produce},
                  [](uint64_t, absl::string_view) { return absl::OkStatus(); });
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenRemoteFile(const std::shared_ptr<StoreClient>& store,
                                                                 std::string name, const Url& url,
                                                                 const ObjectInfo& info) {
  Network& network = store->network();
  const RemoteObject object(store, url, info);
  if (!info.tells_versions_apart()) return CopyOnce(network.disk, name, object);
  SF_ASSIGN_OR_RETURN(const std::string realm, store->StoreOf(url).Realm(url));
  std::string version =
      absl::StrCat(realm, " ", info.size.value_or(0), " ", info.etag.empty() ? info.modified : info.etag);
  if (info.size) return std::make_shared<const RemoteFile>(network, std::move(name), std::move(version), object);
  const auto produce = [object](ByteSink sink) { return object.GetWhole(sink); };
  return MakeCopy(network.disk, {std::move(name), std::move(version), "its server does not give its size", produce},
                  [](uint64_t, absl::string_view) { return absl::OkStatus(); });
}

}  // namespace shardfeed::server
