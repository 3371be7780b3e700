#ifndef SHARDFEED_SERVER_BATCH_UNIT_CACHE_H_
#define SHARDFEED_SERVER_BATCH_UNIT_CACHE_H_

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/base/core_meter.h"
#include "server/base/event_count.h"
#include "server/base/memory_budget.h"
#include "server/base/store_threads.h"
#include "server/format/values.h"

namespace shardfeed::server {

// Equal keys stand for equal bytes.
struct UnitKey {
  uint64_t files;
  uint64_t array;
  uint64_t projection;
  uint64_t number;

  uint64_t Hash() const;
  auto operator<=>(const UnitKey&) const = default;
};

struct Unit {
  UnitKey key;
  uint64_t size;              // As far as is known. Once it is loaded, it is charged what it does take.
  uint64_t scratch;           // What loading takes beside `size`.
  size_t column;              // For its loader.
  uint64_t viewed_bytes = 0;  // The part of `size` that is not its elements.
};

class UnitLoader {
 public:
  virtual ~UnitLoader() = default;
  virtual absl::Status Load(const Unit& unit, Values& out) const = 0;
  virtual size_t pool() const { return 0; }  // Whose threads load ahead, as StoreThreads numbers them.

  // What is loaded ahead counts for the party that made the loader.
  CoreMeter* meter() const { return meter_; }

 private:
  CoreMeter* meter_ = CoreMeter::Current();
};

// Decoded units, shared by all streams within the budget's cache room. However many threads want a unit at once, it
// is loaded once. Thread-safe, and must outlive its claims.
//
// Units that are claimed are loaded ahead of their use, into room that holds no claimed unit. A unit that is needed
// now takes its room from unclaimed units first, then from those claimed as kSoon, and last from kNow ones.
//
// The units are spread over partitions, each with its own lock and queues, and one for every four threads. Only the
// room is common to them.
class UnitCache {
  struct Entry;
  struct Partition;

 public:
  enum class Need : uint8_t { kSoon = 1, kNow = 2 };

  // What the cache's own records cost, for each unit.
  static constexpr uint64_t kOverhead = 320;

  // Its units stay claimed until it is destroyed.
  class Claim {
   public:
    Claim(UnitCache& cache, Need need) : cache_(cache), need_(need) {}
    Claim(const Claim&) = delete;
    ~Claim();

   private:
    friend class UnitCache;
    UnitCache& cache_;
    const Need need_;
    std::vector<Entry*> entries_;
  };

  // Each pool that is used gets `read_ahead_threads`.
  UnitCache(MemoryBudget& budget, size_t read_ahead_threads);
  ~UnitCache();

  // Calls `use` with the values of each unit, or null for one that is not in memory. It never waits, and neither may
  // `use`.
  void UseReady(std::span<const UnitKey> keys, absl::FunctionRef<void(std::span<const Values* const>)> use);

  // Loads the unit if need be. `use` may not wait for the cache.
  absl::Status Use(const Unit& unit, const UnitLoader& loader, absl::FunctionRef<void(const Values&)> use);

  // A kSoon claim leaves out units if there is no room even for their records.
  std::unique_ptr<Claim> Want(std::span<const Unit> units, const std::shared_ptr<const UnitLoader>& loader, Need need);

  // Call when the budget's cache room has changed.
  void FitToBudget();

  uint64_t used_bytes() const { return used_; }

  // How many uses have found their unit in memory or on its way, and how many have had to load it.
  std::pair<uint64_t, uint64_t> hits_and_misses() const;

  // The room that is not taken or claimed as kNow.
  uint64_t unreserved_room() const;

  // How much of that room a claim of these as kNow would take.
  uint64_t RoomFor(std::span<const Unit> units) const;

 private:
  using Queue = std::list<Entry*>;
  struct Entry {
    Partition* partition = nullptr;
    Unit unit;
    Values values;
    bool ready = false;
    bool loading = false;
    uint32_t users = 0;
    std::array<uint32_t, 3> claims = {};       // By Need.
    std::shared_ptr<const UnitLoader> loader;  // Set while it waits to be loaded ahead.
    Queue* queue = nullptr;
    Queue::iterator place;

    size_t rank() const { return claims[2] > 0 ? 2 : claims[1] > 0 ? 1 : 0; }
  };
  struct KeyHash {
    size_t operator()(const UnitKey& key) const { return key.Hash(); }
  };
  struct Partition {
    mutable std::mutex mutex;
    std::condition_variable loaded;
    std::unordered_map<UnitKey, Entry, KeyHash> entries;
    std::array<Queue, 3> resident;                     // By rank, the oldest first.
    std::array<std::array<Queue, 3>, kPools> to_load;  // By pool, and then likewise.
    uint64_t hits = 0;
    uint64_t misses = 0;
  };
  struct Pool {
    std::atomic<uint64_t> queued = 0;  // Units to be loaded ahead.
    EventCount work;
    std::once_flag started;
    std::vector<std::thread> threads;
  };
  class Discards;

  size_t PlaceOf(const UnitKey& key) const { return (key.Hash() >> 40) % partitions_.size(); }

  // Calls visit(partition, i) for each i below `count`, under the lock of the partition at place_of(i).
  template <typename PlaceOfItem, typename Visit>
  void ForEachLocked(size_t count, PlaceOfItem place_of, Visit visit) const;

  // These need the entry's partition locked.
  Entry& Find(Partition& partition, const Unit& unit);
  void File(Entry& entry, Discards& discards);
  bool EvictOne(Partition& partition, size_t rank, Discards& discards);

  // These need none locked.
  bool TakeRoom(uint64_t bytes, size_t highest_rank, Discards& discards);
  absl::Status Load(Entry& entry, const Unit& unit, const UnitLoader& loader, Discards& discards);
  Entry* TakeNextToLoad(size_t pool, Unit& unit, std::shared_ptr<const UnitLoader>& loader, Discards& discards);
  void NoteRoom();
  void ReadAhead(size_t pool);

  MemoryBudget& budget_;
  mutable std::vector<Partition> partitions_;
  std::atomic<size_t> turn_ = 0;  // Where the next search of them starts.
  std::atomic<uint64_t> used_ = 0;
  std::atomic<uint64_t> needed_now_ = 0;
  std::atomic<uint64_t> holders_of_room_ = 0;  // Units that are resident or being loaded.
  std::atomic<int64_t> freed_since_trim_ = 0;
  std::atomic<bool> stopping_ = false;
  EventCount room_;
  const size_t threads_in_pool_;
  std::array<Pool, kPools> pools_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_UNIT_CACHE_H_
