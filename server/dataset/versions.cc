#include "server/dataset/versions.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/cache_file.h"
#include "server/base/wire.h"
#include "server/storage/folder_source.h"

namespace shardfeed::server {
namespace {

constexpr std::chrono::minutes kIdleVersionsStayFor(10);
constexpr size_t kMostIdleVersions = 2;

std::string ManifestKey(const std::string& dataset, uint64_t fingerprint) {
  return absl::StrCat("manifest 1\n", dataset, "\n", fingerprint);
}

// Of the files for which keeps(file, how many follow it in its listing).
template <typename Keeps>
Manifest ManifestOf(const Dataset& dataset, Keeps keeps) {
  Manifest manifest;
  for (const std::vector<const Shard*>& files : dataset.listings()) {
    for (size_t i = 0; i < files.size(); ++i) {
      if (!keeps(*files[i], files.size() - 1 - i)) continue;
      manifest.push_back(HashOfName(files[i]->name()));
      if (const FolderSource* folder = files[i]->source()->folder()) manifest.push_back(folder->listing().hash());
    }
  }
  std::sort(manifest.begin(), manifest.end());
  return manifest;
}

Manifest ManifestOf(const Dataset& dataset) {
  return ManifestOf(dataset, [](const Shard&, size_t) { return true; });
}

void StoreManifest(const Dataset& dataset, CacheFolder& cache) {
  for (const std::vector<const Shard*>& files : dataset.listings()) {
    for (const Shard* file : files) {
      if (const FolderSource* folder = file->source()->folder()) folder->Preserve();
    }
  }
  std::vector<std::string> revisions;  // Names and what they stand for in turn.
  for (const auto& [name, revision] : dataset.revisions()) revisions.insert(revisions.end(), {name, revision});
  const std::string key = ManifestKey(dataset.config().name, dataset.fingerprint());
  cache.Store(cache.PathOf(key, "manifest"), key, ToWire(ManifestOf(dataset)) + ToWire(revisions));
}

// False if there is none.
bool LoadManifest(const CacheFolder& cache, const std::string& key, Manifest& manifest, Revisions& revisions) {
  const std::string stored = ReadCacheFile(cache.PathOf(key, "manifest"), key).value_or("");
  absl::string_view rest = stored;
  std::vector<std::string> words;
  if (!TakeWire(rest, manifest) || (!rest.empty() && !FromWire(rest, words))) return false;
  for (size_t i = 0; i + 1 < words.size(); i += 2) revisions[words[i]] = words[i + 1];
  return true;
}

// What the dataset may have been before it grew, the likeliest first: its first files by name, and its oldest. Files
// come in bursts, so the longest pauses between them are tried first.
std::vector<Manifest> EarlierManifests(const Dataset& dataset) {
  constexpr uint64_t kObjectsOpened = 250'000;
  const uint64_t tries =
      std::clamp<uint64_t>(kObjectsOpened / std::max(dataset.object_count(), dataset.file_count()), 4, 256);
  std::set<int64_t> times;
  size_t longest = 0;
  for (const std::vector<const Shard*>& files : dataset.listings()) {
    longest = std::max(longest, files.size());
    for (const Shard* file : files) times.insert(file->source()->modified().value_or(0));
  }
  std::vector<std::pair<int64_t, int64_t>> pauses;  // How long, and from when.
  for (auto time = times.begin(); std::next(time) != times.end(); ++time) {
    pauses.emplace_back(*std::next(time) - *time, *time);
  }
  std::sort(pauses.begin(), pauses.end(), std::greater());

  std::vector<Manifest> manifests = {ManifestOf(dataset)};
  const auto add = [&](auto keeps) {
    Manifest manifest = ManifestOf(dataset, keeps);
    if (std::find(manifests.begin(), manifests.end(), manifest) == manifests.end()) {
      manifests.push_back(std::move(manifest));
    }
  };
  for (size_t i = 0; manifests.size() <= tries && (i + 1 < longest || i < pauses.size()); ++i) {
    if (i + 1 < longest) add([i](const Shard&, size_t later) { return later > i; });
    if (i >= pauses.size()) continue;
    add([&](const Shard& file, size_t) { return file.source()->modified().value_or(0) <= pauses[i].second; });
  }
  return manifests;
}

}  // namespace

void Versions::SetNewest(const DatasetConfig& config, std::shared_ptr<const Dataset> dataset) {
  std::lock_guard lock(mutex_);
  config_ = config;
  kept_.push_front({std::move(dataset)});
}

void Versions::NoteReload() {
  std::lock_guard lock(mutex_);
  for (Kept& kept : kept_) kept.is_checked = false;
}

std::shared_ptr<const Dataset> Versions::FindKept(uint64_t fingerprint) {
  std::unique_lock lock(mutex_);
  const auto find = [&](auto test) { return std::find_if(kept_.begin(), kept_.end(), test); };
  auto kept = find([fingerprint](const Kept& each) { return each.dataset->fingerprint() == fingerprint; });
  if (kept == kept_.end()) return nullptr;
  std::shared_ptr<const Dataset> dataset = kept->dataset;
  const bool is_first_use = !std::exchange(kept->last_use, Clock::now());
  const bool is_sound = kept == kept_.begin() || kept->is_checked;
  lock.unlock();

  if (is_first_use) StoreManifest(*dataset, store_.cache());
  if (is_sound) return dataset;
  const bool is_unchanged = dataset->IsUnchanged();
  lock.lock();
  kept = find([&](const Kept& each) { return each.dataset == dataset; });
  if (kept != kept_.end()) is_unchanged ? void(kept->is_checked = true) : void(kept_.erase(kept));
  lock.unlock();
  return is_unchanged ? dataset : nullptr;
}

std::shared_ptr<const Dataset> Versions::Open(const Manifest* only, bool with_subsets, Revisions revisions) {
  std::unique_lock lock(mutex_);
  DatasetConfig config = config_;
  lock.unlock();
  config.remote.revisions = std::move(revisions);
  if (!with_subsets) config.subsets.clear();
  IndexProgress progress;
  Scan scan;  // A file that is not whole must not hide the versions that lack it.
  return Dataset::Open(std::move(config), store_, threads_, progress, {only, only == nullptr ? &scan : nullptr})
      .value_or(nullptr);
}

// Those who have waited for another's search make do with its listing.
void Versions::Guess(Clock::time_point asked, std::optional<uint64_t> wanted, Cancelled cancelled) {
  if (listed_at_ < asked) {
    listed_at_ = Clock::now();
    const std::shared_ptr<const Dataset> present = Open(nullptr, false);
    const uint64_t version =
        present == nullptr ? 0
                           : StableHash().AddNumber(present->files_version()).AddNumber(present->fingerprint()).value();
    if (std::exchange(listed_version_, version) != version) {
      guessed_.clear();
      untried_ = present == nullptr ? std::vector<Manifest>() : EarlierManifests(*present);
      std::reverse(untried_.begin(), untried_.end());
    }
  }
  for (; !untried_.empty() && !(wanted && guessed_.contains(*wanted)) && !cancelled(); untried_.pop_back()) {
    if (const auto dataset = Open(&untried_.back(), false)) {
      guessed_[dataset->fingerprint()] = std::move(untried_.back());
    }
  }
}

std::shared_ptr<const Dataset> Versions::Find(uint64_t fingerprint, Cancelled cancelled) {
  const Clock::time_point asked = Clock::now();
  if (std::shared_ptr<const Dataset> kept = FindKept(fingerprint)) return kept;
  std::lock_guard searching(search_mutex_);
  if (std::shared_ptr<const Dataset> kept = FindKept(fingerprint)) return kept;
  const auto proves_right = [&](const Manifest& manifest, Revisions revisions = {}) {
    const std::shared_ptr<const Dataset> dataset = Open(&manifest, true, std::move(revisions));
    if (dataset == nullptr || dataset->fingerprint() != fingerprint) return false;
    std::lock_guard lock(mutex_);
    kept_.push_back({dataset});
    return true;
  };
  std::unique_lock lock(mutex_);
  const std::string key = ManifestKey(config_.name, fingerprint);
  lock.unlock();
  Revisions revisions;
  if (Manifest manifest;
      !LoadManifest(store_.cache(), key, manifest, revisions) || !proves_right(manifest, revisions)) {
    Guess(asked, fingerprint, cancelled);
    if (!guessed_.contains(fingerprint) || !proves_right(guessed_[fingerprint])) return nullptr;
  }
  return FindKept(fingerprint);
}

std::vector<uint64_t> Versions::Candidates(Cancelled cancelled) {
  const Clock::time_point asked = Clock::now();
  std::lock_guard searching(search_mutex_);
  Guess(asked, std::nullopt, cancelled);
  std::lock_guard lock(mutex_);
  std::vector<uint64_t> all;
  for (const Kept& kept : kept_) all.push_back(kept.dataset->fingerprint());
  for (const auto& [fingerprint, manifest] : guessed_) {
    if (std::find(all.begin(), all.end(), fingerprint) == all.end()) all.push_back(fingerprint);
  }
  return all;
}

void Versions::Trim(Clock::time_point now) {
  std::unique_lock searching(search_mutex_, std::try_to_lock);  // What a search has just found has had no use yet.
  std::list<Kept> dropped;                                      // They are freed after the lock is.
  std::lock_guard lock(mutex_);
  std::vector<std::list<Kept>::iterator> idle;
  for (auto kept = kept_.begin(); searching && kept != kept_.end(); ++kept) {
    // The catalog holds the newest.
    if (kept->dataset.use_count() > (kept == kept_.begin() ? 2 : 1) && kept->last_use) kept->last_use = now;
    if (kept->dataset.use_count() == 1 && kept != kept_.begin()) idle.push_back(kept);
  }
  std::sort(idle.begin(), idle.end(), [](auto a, auto b) { return a->last_use > b->last_use; });
  for (size_t i = 0; i < idle.size(); ++i) {
    if (i >= kMostIdleVersions || idle[i]->last_use < now - kIdleVersionsStayFor) {
      dropped.splice(dropped.end(), kept_, idle[i]);
    }
  }
}

}  // namespace shardfeed::server
