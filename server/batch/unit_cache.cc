#include "server/batch/unit_cache.h"

#include <malloc.h>

#include <algorithm>
#include <functional>

namespace shardfeed::server {

// What is freed after the lock has been released. Declare it before the lock.
class UnitCache::Discards {
 public:
  ~Discards() { Free(); }

  void Free() {
    buffers.clear();
    loaders.clear();
    // Units of many sizes leave holes in the heap, which would otherwise count as resident.
    if (std::exchange(trim, false)) malloc_trim(0);
  }

  // One of the buffers if it has the size, so that no page is faulted in again; or else an empty one.
  Buffer Reuse(size_t size) {
    const auto found =
        std::find_if(buffers.begin(), buffers.end(), [size](const Values& old) { return old.elements.size() == size; });
    return found == buffers.end() ? Buffer() : std::move(found->elements);
  }

  std::vector<Values> buffers;
  std::vector<std::shared_ptr<const UnitLoader>> loaders;
  bool trim = false;
};

uint64_t UnitKey::Hash() const {
  const uint64_t mixed = (files + projection + array * 0x9e3779b97f4a7c15 + number) * 0xbf58476d1ce4e5b9;
  return mixed ^ (mixed >> 32);
}

UnitCache::Claim::~Claim() {
  Discards discards;
  std::lock_guard lock(cache_.mutex_);
  for (Entry* entry : entries_) {
    if (--entry->claims[static_cast<size_t>(need_)] == 0 && need_ == Need::kNow) {
      cache_.needed_now_ -= entry->unit.size + kOverhead;
    }
    cache_.File(*entry, discards);
  }
  if (cache_.NextToLoad() != nullptr) cache_.work_.notify_all();
}

UnitCache::UnitCache(MemoryBudget& budget, size_t read_ahead_threads) : budget_(budget) {
  for (size_t i = 0; i < read_ahead_threads; ++i) threads_.emplace_back([this] { ReadAhead(); });
}

UnitCache::~UnitCache() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

UnitCache::Entry& UnitCache::Find(const Unit& unit) {
  const auto [place, added] = entries_.try_emplace(unit.key);
  if (added) {
    place->second.unit = unit;
    used_ += kOverhead;
  }
  return place->second;
}

// Moves an entry to the queue that its state calls for, or removes it if nothing needs it.
void UnitCache::File(Entry& entry, Discards& discards) {
  if (entry.loader != nullptr && (entry.rank() == 0 || entry.loading || entry.ready)) {
    discards.loaders.push_back(std::move(entry.loader));
  }
  Queue* queue = entry.ready ? &resident_[entry.rank()] : entry.loader != nullptr ? &to_load_[entry.rank()] : nullptr;
  if (queue != entry.queue) {
    if (entry.queue != nullptr) entry.queue->erase(entry.place);
    if (queue != nullptr) entry.place = queue->insert(queue->end(), &entry);
    entry.queue = queue;
  }
  if (!entry.ready && !entry.loading && entry.users == 0 && entry.rank() == 0) {
    used_ -= kOverhead;
    entries_.erase(UnitKey(entry.unit.key));
  }
}

bool UnitCache::MakeRoom(uint64_t bytes, size_t highest_rank, Discards& discards) {
  constexpr uint64_t kFreedBeforeTrim = 256 << 20;
  const uint64_t room = budget_.cache_room();
  const auto is_unused = [](const Entry* entry) { return entry->users == 0; };
  for (size_t rank = 0; used_ + bytes > room;) {
    if (rank > highest_rank) return false;
    // Of those wanted soon, the last to be claimed is needed last.
    const Queue& queue = resident_[rank];
    Entry* victim = nullptr;
    if (rank == static_cast<size_t>(Need::kSoon)) {
      if (const auto found = std::find_if(queue.rbegin(), queue.rend(), is_unused); found != queue.rend()) {
        victim = *found;
      }
    } else if (const auto found = std::find_if(queue.begin(), queue.end(), is_unused); found != queue.end()) {
      victim = *found;
    }
    if (victim == nullptr) {
      ++rank;
      continue;
    }
    used_ -= victim->values.bytes();
    freed_since_trim_ += victim->values.bytes();
    victim->ready = false;
    discards.buffers.push_back(std::exchange(victim->values, {}));
    File(*victim, discards);
  }
  if (freed_since_trim_ >= kFreedBeforeTrim) {
    freed_since_trim_ = 0;
    discards.trim = true;
  }
  return true;
}

// The entry is marked as loading, and room has been made.
absl::Status UnitCache::Load(Entry& entry, const UnitLoader& loader, std::unique_lock<std::mutex>& lock,
                             Discards& discards) {
  const Unit unit = entry.unit;
  used_ += unit.size + unit.scratch;
  ++loads_;
  Values values{discards.Reuse(unit.size - unit.viewed_bytes)};
  freed_since_trim_ -= std::min<uint64_t>(freed_since_trim_, values.elements.size());
  lock.unlock();
  discards.buffers.clear();
  if (values.elements.data() == nullptr) values.elements = Buffer(unit.size - unit.viewed_bytes);
  discards.Free();
  absl::Status status = loader.Load(unit, values);
  lock.lock();
  --loads_;
  used_ -= unit.scratch + unit.size;
  used_ += status.ok() ? values.bytes() : 0;
  if (status.ok() && values.bytes() > unit.size) MakeRoom(0, 1, discards);
  entry.loading = false;
  entry.ready = status.ok();
  if (entry.ready) entry.values = std::move(values);
  File(entry, discards);
  loaded_or_freed_.notify_all();
  if (NextToLoad() != nullptr) work_.notify_one();
  return status;
}

void UnitCache::UseReady(std::span<const UnitKey> keys, absl::FunctionRef<void(std::span<const Values* const>)> use) {
  std::vector<Entry*> found(keys.size());
  std::vector<const Values*> values(keys.size());
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto place = entries_.find(keys[i]);
    if (place == entries_.end() || !place->second.ready) continue;
    Entry& entry = place->second;
    ++entry.users;
    ++hits_;
    found[i] = &entry;
    values[i] = &entry.values;
    if (entry.rank() == 0) resident_[0].splice(resident_[0].end(), resident_[0], entry.place);
  }
  lock.unlock();
  use(values);
  lock.lock();
  bool frees_room = false;
  for (Entry* entry : found) frees_room |= entry != nullptr && --entry->users == 0 && entry->rank() == 0;
  loaded_or_freed_.notify_all();
  if (frees_room && NextToLoad() != nullptr) work_.notify_one();
}

absl::Status UnitCache::Use(const Unit& unit, const UnitLoader& loader, absl::FunctionRef<void(const Values&)> use) {
  Discards discards;
  std::unique_lock lock(mutex_);
  Entry& entry = Find(unit);
  ++entry.users;
  loaded_or_freed_.wait(lock, [&] { return !entry.loading; });
  ++(entry.ready ? hits_ : misses_);
  absl::Status status;
  if (!entry.ready) {
    entry.loading = true;
    entry.unit = unit;
    File(entry, discards);
    // What can't be evicted is in use, and soon will not be. With nothing left to wait for it goes ahead, past the
    // budget, so that nothing can hang.
    const auto is_empty = [this] {
      return loads_ == 0 && std::all_of(resident_.begin(), resident_.end(), std::mem_fn(&Queue::empty));
    };
    loaded_or_freed_.wait(lock, [&] { return MakeRoom(unit.size + unit.scratch, 2, discards) || is_empty(); });
    status = Load(entry, loader, lock, discards);
  }
  if (status.ok()) {
    lock.unlock();
    use(entry.values);
    lock.lock();
  }
  --entry.users;
  File(entry, discards);
  loaded_or_freed_.notify_all();
  return status;
}

std::unique_ptr<UnitCache::Claim> UnitCache::Want(std::span<const Unit> units,
                                                  const std::shared_ptr<const UnitLoader>& loader, Need need) {
  auto claim = std::make_unique<Claim>(*this, need);
  // The records of tiny units take as much room as their bytes, and that room must not be another's.
  if (need == Need::kSoon) {
    units = units.first(std::min<uint64_t>(units.size(), (budget_.total() - budget_.reserved()) / (4 * kOverhead)));
  }
  Discards discards;
  std::lock_guard lock(mutex_);
  for (const Unit& unit : units) {
    Entry& entry = Find(unit);
    if (entry.claims[static_cast<size_t>(need)]++ == 0 && need == Need::kNow) needed_now_ += unit.size + kOverhead;
    claim->entries_.push_back(&entry);
    if (!entry.ready && !entry.loading && entry.loader == nullptr) {
      entry.loader = loader;
      entry.unit = unit;
    }
    File(entry, discards);
  }
  MakeRoom(0, 0, discards);
  if (NextToLoad() != nullptr) work_.notify_all();
  return claim;
}

uint64_t UnitCache::unreserved_room() const {
  const uint64_t room = budget_.cache_room();
  std::lock_guard lock(mutex_);
  return room - std::min(room, needed_now_);
}

uint64_t UnitCache::RoomFor(std::span<const Unit> units) const {
  uint64_t bytes = 0;
  std::lock_guard lock(mutex_);
  for (const Unit& unit : units) {
    const auto found = entries_.find(unit.key);
    if (found == entries_.end() || found->second.claims[static_cast<size_t>(Need::kNow)] == 0) {
      bytes += unit.size + kOverhead;
    }
  }
  return bytes;
}

UnitCache::Entry* UnitCache::NextToLoad() const {
  return !to_load_[2].empty() ? to_load_[2].front() : !to_load_[1].empty() ? to_load_[1].front() : nullptr;
}

void UnitCache::FitToBudget() {
  Discards discards;
  std::lock_guard lock(mutex_);
  MakeRoom(0, 2, discards);
  if (NextToLoad() != nullptr) work_.notify_all();
}

std::pair<uint64_t, uint64_t> UnitCache::hits_and_misses() const {
  std::lock_guard lock(mutex_);
  return {hits_, misses_};
}

uint64_t UnitCache::used_bytes() const {
  std::lock_guard lock(mutex_);
  return used_;
}

void UnitCache::ReadAhead() {
  while (true) {
    Discards discards;
    std::shared_ptr<const UnitLoader> loader;
    std::unique_lock lock(mutex_);
    work_.wait(lock, [&] {
      if (stopping_ || NextToLoad() == nullptr) return stopping_;
      const bool has_room = MakeRoom(NextToLoad()->unit.size + NextToLoad()->unit.scratch, 0, discards);
      if (!has_room) discards.buffers.clear();
      return has_room;
    });
    if (stopping_) return;
    Entry& entry = *NextToLoad();
    loader = std::move(entry.loader);
    entry.loading = true;
    File(entry, discards);
    Load(entry, *loader, lock, discards).IgnoreError();  // Whoever needs the unit tries again, and gets the error.
  }
}

}  // namespace shardfeed::server
