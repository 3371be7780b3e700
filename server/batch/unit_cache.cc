#include "server/batch/unit_cache.h"

#include <malloc.h>

#include <algorithm>
#include <functional>
#include <numeric>

namespace shardfeed::server {

// What is freed after a lock has been released. Declare it before the lock.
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

template <typename PlaceOfItem, typename Visit>
void UnitCache::ForEachLocked(size_t count, PlaceOfItem place_of, Visit visit) const {
  if (partitions_.size() == 1) {
    std::lock_guard lock(partitions_[0].mutex);
    for (size_t i = 0; i < count; ++i) visit(partitions_[0], i);
    return;
  }
  std::vector<std::pair<size_t, size_t>> items(count);
  for (size_t i = 0; i < count; ++i) items[i] = {place_of(i), i};
  std::sort(items.begin(), items.end());
  for (auto item = items.begin(); item != items.end();) {
    const size_t place = item->first;
    std::lock_guard lock(partitions_[place].mutex);
    for (; item != items.end() && item->first == place; ++item) visit(partitions_[place], item->second);
  }
}

UnitCache::Claim::~Claim() {
  Discards discards;
  cache_.ForEachLocked(
      entries_.size(), [this](size_t i) { return entries_[i]->partition - cache_.partitions_.data(); },
      [&](Partition&, size_t i) {
        Entry& entry = *entries_[i];
        if (--entry.claims[static_cast<size_t>(need_)] == 0 && need_ == Need::kNow) {
          cache_.needed_now_ -= entry.unit.size + kOverhead;
        }
        cache_.File(entry, discards);
      });
  cache_.NoteRoom();
}

UnitCache::UnitCache(MemoryBudget& budget, size_t read_ahead_threads)
    : budget_(budget), partitions_(std::max<size_t>(1, read_ahead_threads / 4)), threads_in_pool_(read_ahead_threads) {}

UnitCache::~UnitCache() {
  stopping_ = true;
  for (Pool& pool : pools_) {
    pool.work.NotifyAll();
    for (std::thread& thread : pool.threads) thread.join();
  }
}

UnitCache::Entry& UnitCache::Find(Partition& partition, const Unit& unit) {
  const auto [place, added] = partition.entries.try_emplace(unit.key);
  if (added) {
    place->second.partition = &partition;
    place->second.unit = unit;
    used_ += kOverhead;
  }
  return place->second;
}

// Moves an entry to the queue that its state calls for, or removes it if nothing needs it.
void UnitCache::File(Entry& entry, Discards& discards) {
  Partition& partition = *entry.partition;
  if (entry.loader != nullptr && (entry.rank() == 0 || entry.loading || entry.ready)) {
    --pools_[entry.loader->pool()].queued;
    discards.loaders.push_back(std::move(entry.loader));
  }
  Queue* queue = entry.ready               ? &partition.resident[entry.rank()]
                 : entry.loader != nullptr ? &partition.to_load[entry.loader->pool()][entry.rank()]
                                           : nullptr;
  if (queue != entry.queue) {
    if (entry.queue != nullptr) entry.queue->erase(entry.place);
    if (queue != nullptr) entry.place = queue->insert(queue->end(), &entry);
    entry.queue = queue;
  }
  if (!entry.ready && !entry.loading && entry.users == 0 && entry.rank() == 0) {
    used_ -= kOverhead;
    partition.entries.erase(UnitKey(entry.unit.key));
  }
}

bool UnitCache::EvictOne(Partition& partition, size_t rank, Discards& discards) {
  const auto first_unused = [](auto begin, auto end) {
    const auto found = std::find_if(begin, end, [](const Entry* entry) { return entry->users == 0; });
    return found == end ? nullptr : *found;
  };
  // Of those wanted soon, the last to be claimed is needed last.
  const Queue& queue = partition.resident[rank];
  Entry* const victim = rank == static_cast<size_t>(Need::kSoon) ? first_unused(queue.rbegin(), queue.rend())
                                                                 : first_unused(queue.begin(), queue.end());
  if (victim == nullptr) return false;
  used_ -= victim->values.bytes();
  freed_since_trim_ += static_cast<int64_t>(victim->values.bytes());
  --holders_of_room_;
  victim->ready = false;
  discards.buffers.push_back(std::exchange(victim->values, {}));
  File(*victim, discards);
  return true;
}

// Counts the bytes as used, if evicting units of up to that rank makes room for them.
bool UnitCache::TakeRoom(uint64_t bytes, size_t highest_rank, Discards& discards) {
  // With several partitions the heap has several arenas too, and a hole in one is of no use to the others.
  const int64_t freed_before_trim = partitions_.size() == 1 ? 256 << 20 : 64 << 20;
  for (size_t misses = 0, start = 0;;) {
    if (uint64_t used = used_; used + bytes <= budget_.cache_room()) {
      if (used_.compare_exchange_strong(used, used + bytes)) break;
      continue;
    }
    const size_t rank = misses / partitions_.size();
    if (rank > highest_rank) return false;
    start = misses == 0 ? turn_++ : start;
    Partition& partition = partitions_[(start + misses) % partitions_.size()];
    std::lock_guard lock(partition.mutex);
    misses = EvictOne(partition, rank, discards) ? 0 : misses + 1;
  }
  if (freed_since_trim_ >= freed_before_trim) {
    freed_since_trim_ = 0;
    discards.trim = true;
  }
  return true;
}

void UnitCache::NoteRoom() {
  room_.NotifyAll();
  for (Pool& pool : pools_) {
    if (pool.queued > 0) pool.work.NotifyOne();
  }
}

// The entry is marked as loading, and has taken its room.
absl::Status UnitCache::Load(Entry& entry, const Unit& unit, const UnitLoader& loader, Discards& discards) {
  const CoreMeter::Scope scope(loader.meter());
  const uint64_t element_bytes = unit.size - unit.viewed_bytes;
  Values values{discards.Reuse(element_bytes)};
  freed_since_trim_ -= static_cast<int64_t>(values.elements.size());
  discards.buffers.clear();
  if (values.elements.data() == nullptr) values.elements = Buffer(element_bytes);
  discards.Free();
  absl::Status status = loader.Load(unit, values);
  const uint64_t bytes = status.ok() ? values.bytes() : 0;
  used_ += bytes - unit.size - unit.scratch;
  if (!status.ok()) --holders_of_room_;
  if (bytes > unit.size) TakeRoom(0, 1, discards);
  Partition& partition = *entry.partition;
  std::unique_lock lock(partition.mutex);
  entry.loading = false;
  entry.ready = status.ok();
  if (entry.ready) entry.values = std::move(values);
  const bool is_awaited = entry.users > 0;
  File(entry, discards);
  lock.unlock();
  if (is_awaited) partition.loaded.notify_all();
  NoteRoom();
  return status;
}

void UnitCache::UseReady(std::span<const UnitKey> keys, absl::FunctionRef<void(std::span<const Values* const>)> use) {
  std::vector<Entry*> found;
  found.reserve(keys.size());
  std::vector<const Values*> values(keys.size());
  ForEachLocked(
      keys.size(), [&](size_t i) { return PlaceOf(keys[i]); },
      [&](Partition& partition, size_t i) {
        const auto place = partition.entries.find(keys[i]);
        if (place == partition.entries.end() || !place->second.ready) return;
        Entry& entry = *found.emplace_back(&place->second);
        ++entry.users;
        ++partition.hits;
        values[i] = &entry.values;
        if (entry.rank() == 0) {
          partition.resident[0].splice(partition.resident[0].end(), partition.resident[0], entry.place);
        }
      });
  use(values);
  bool frees_room = false;
  ForEachLocked(
      found.size(), [&](size_t i) { return found[i]->partition - partitions_.data(); },
      [&](Partition&, size_t i) { frees_room |= --found[i]->users == 0 && found[i]->rank() == 0; });
  frees_room ? NoteRoom() : room_.NotifyAll();
}

absl::Status UnitCache::Use(const Unit& unit, const UnitLoader& loader, absl::FunctionRef<void(const Values&)> use) {
  Discards discards;
  Partition& partition = partitions_[PlaceOf(unit.key)];
  std::unique_lock lock(partition.mutex);
  Entry& entry = Find(partition, unit);
  ++entry.users;
  partition.loaded.wait(lock, [&] { return !entry.loading; });
  const bool is_ready = entry.ready;
  ++(is_ready ? partition.hits : partition.misses);
  entry.loading = !is_ready;
  File(entry, discards);
  lock.unlock();
  absl::Status status;
  if (!is_ready) {
    // What can't be evicted is in use, and soon will not be. With nothing left to wait for it goes ahead, past the
    // budget, so that nothing can hang.
    room_.Until([&] {
      if (TakeRoom(unit.size + unit.scratch, 2, discards)) {
        ++holders_of_room_;
        return true;
      }
      uint64_t none = 0;
      if (!holders_of_room_.compare_exchange_strong(none, 1)) return false;
      used_ += unit.size + unit.scratch;
      return true;
    });
    status = Load(entry, unit, loader, discards);
  }
  if (status.ok()) use(entry.values);
  lock.lock();
  --entry.users;
  File(entry, discards);
  lock.unlock();
  NoteRoom();
  return status;
}

std::unique_ptr<UnitCache::Claim> UnitCache::Want(std::span<const Unit> units,
                                                  const std::shared_ptr<const UnitLoader>& loader, Need need) {
  auto claim = std::make_unique<Claim>(*this, need);
  const size_t number = loader->pool();
  Pool& pool = pools_[number];
  std::call_once(pool.started, [&] {
    while (pool.threads.size() < threads_in_pool_) pool.threads.emplace_back(&UnitCache::ReadAhead, this, number);
  });
  // The records of tiny units take as much room as their bytes, and that room must not be another's.
  if (need == Need::kSoon) {
    units = units.first(std::min<uint64_t>(units.size(), (budget_.total() - budget_.reserved()) / (4 * kOverhead)));
  }
  Discards discards;
  ForEachLocked(
      units.size(), [&](size_t i) { return PlaceOf(units[i].key); },
      [&](Partition& partition, size_t i) {
        Entry& entry = Find(partition, units[i]);
        if (entry.claims[static_cast<size_t>(need)]++ == 0 && need == Need::kNow) {
          needed_now_ += entry.unit.size + kOverhead;
        }
        claim->entries_.push_back(&entry);
        if (!entry.ready && !entry.loading && entry.loader == nullptr) {
          entry.loader = loader;
          entry.unit.column = units[i].column;
          ++pool.queued;
        }
        File(entry, discards);
      });
  TakeRoom(0, 0, discards);
  NoteRoom();
  return claim;
}

uint64_t UnitCache::unreserved_room() const {
  const uint64_t room = budget_.cache_room();
  return room - std::min<uint64_t>(room, needed_now_);
}

uint64_t UnitCache::RoomFor(std::span<const Unit> units) const {
  uint64_t bytes = 0;
  ForEachLocked(
      units.size(), [&](size_t i) { return PlaceOf(units[i].key); },
      [&](const Partition& partition, size_t i) {
        const auto found = partition.entries.find(units[i].key);
        if (found == partition.entries.end() || found->second.claims[static_cast<size_t>(Need::kNow)] == 0) {
          bytes += units[i].size + kOverhead;
        }
      });
  return bytes;
}

void UnitCache::FitToBudget() {
  Discards discards;
  TakeRoom(0, 2, discards);
  NoteRoom();
}

std::pair<uint64_t, uint64_t> UnitCache::hits_and_misses() const {
  std::pair<uint64_t, uint64_t> sums;
  for (const Partition& partition : partitions_) {
    std::lock_guard lock(partition.mutex);
    sums = {sums.first + partition.hits, sums.second + partition.misses};
  }
  return sums;
}

// Marks the most urgent unit as loading, if there is room for it beside all that are claimed.
UnitCache::Entry* UnitCache::TakeNextToLoad(size_t pool, Unit& unit, std::shared_ptr<const UnitLoader>& loader,
                                            Discards& discards) {
  const size_t start = turn_++;
  for (size_t i = 0; i < 2 * partitions_.size() && pools_[pool].queued > 0; ++i) {
    Partition& partition = partitions_[(start + i) % partitions_.size()];
    const Queue& queue = partition.to_load[pool][2 - i / partitions_.size()];
    for (std::unique_lock lock(partition.mutex); !queue.empty();) {
      const uint64_t taken = queue.front()->unit.size + queue.front()->unit.scratch;
      lock.unlock();
      if (!TakeRoom(taken, 0, discards)) return nullptr;
      lock.lock();
      if (queue.empty() || queue.front()->unit.size + queue.front()->unit.scratch != taken) {  // Another was quicker.
        used_ -= taken;
        room_.NotifyAll();
        continue;
      }
      Entry& entry = *queue.front();
      ++holders_of_room_;
      unit = entry.unit;
      loader = entry.loader;
      entry.loading = true;
      File(entry, discards);
      return &entry;
    }
  }
  return nullptr;
}

void UnitCache::ReadAhead(size_t pool) {
  EventCount& work = pools_[pool].work;
  while (true) {
    Discards discards;
    Unit unit{};
    std::shared_ptr<const UnitLoader> loader;
    Entry* entry = nullptr;
    work.Until([&] {
      entry = stopping_ ? nullptr : TakeNextToLoad(pool, unit, loader, discards);
      if (entry == nullptr) discards.Free();
      return entry != nullptr || stopping_;
    });
    if (entry == nullptr) return;
    if (pools_[pool].queued > 0) work.NotifyOne();
    Load(*entry, unit, *loader, discards).IgnoreError();  // Whoever needs the unit tries again, and gets the error.
  }
}

}  // namespace shardfeed::server
