#ifndef SHARDFEED_SERVER_PLAN_DRAWS_H_
#define SHARDFEED_SERVER_PLAN_DRAWS_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <shared_mutex>
#include <span>
#include <vector>

#include "common/arithmetic.h"
#include "server/base/table.h"
#include "server/plan/blocks.h"
#include "server/plan/order_spec.h"
#include "server/plan/rising_list.h"

namespace shardfeed::server {

// How often each of some samples is drawn, relative to the others. Immutable.
struct Weights {
  static constexpr uint64_t kGroup = 64;

  // `sums` has the whole-numbered weights before each sample, and their total last, which is from 1 to 2^62.
  Weights(Table<uint64_t> sums, uint64_t first_place, CacheFolder& folder);

  uint64_t total() const { return sums.back(); }

  const Table<uint64_t> sums;
  const IdRange places;
  const uint64_t hash;         // Of the sums.
  Table<uint64_t> group_sums;  // Those of every kGroup-th sample, and the total last. They fit the processor's cache.
};

// One epoch's draws, numbered so that an order can permute them as it would samples. docs/algorithms.md defines them,
// and stored states depend on every detail. Thread-safe.
//
// A draw's sample is searched for in the weights, which waits for memory. Once that has cost a part as much as listing
// all its samples would, they are listed.
class Draws {
 public:
  // `spec` has the number of draws as its range, and `stored` has the blocks of the weights' places.
  Draws(std::shared_ptr<const Weights> weights, const OrderSpec& spec, const Blocks& stored, uint64_t epoch);

  static uint64_t MostParts(const OrderSpec& spec, const Blocks& stored);
  static uint64_t MostBytes(const Weights& weights, const OrderSpec& spec, const Blocks& stored);

  // For the block shuffle. Each is a part: all of a stored block's draws, or every k-th of a heavy one's.
  Blocks blocks(uint64_t shuffle_bytes) const;
  // The stored block that a draw is from.
  IdRange PlacesAround(uint64_t draw) const { return parts_[PartOf(draw)].places; }
  // Replaces each draw by its sample's place. Many at once are several times quicker.
  void ToPlaces(std::span<uint64_t> draws) const;

  // For places at which files start, the draws before each.
  std::vector<uint64_t> FileStarts(std::span<const uint64_t> places) const;

 private:
  using Wide = __uint128_t;
  static constexpr size_t kAtOnce = 64;

  struct Part {
    IdRange draws;  // All of its block's, in stored order. It takes every `stride`-th from `offset`.
    uint64_t offset;
    uint64_t stride;
    IdRange places;
    uint64_t bytes;

    uint64_t count() const { return DivideRoundingUp(draws.count - offset, stride); }
    uint64_t list_bytes() const { return RisingList::Bytes(count(), places.count); }
  };

  struct Listing {
    std::atomic<uint64_t> searches;
    std::unique_ptr<const RisingList> places;  // From its block's first. Guarded by the mutex.
  };

  // A draw that is on its way to being a place.
  struct Lookup {
    uint64_t* draw;
    size_t part;
  };

  // Where a group's draws begin, and its own offset.
  struct Group {
    uint64_t first_draw;
    uint64_t offset;
  };

  void CutParts(const OrderSpec& spec, const Blocks& stored);
  std::span<Lookup> ReadLists(std::span<Lookup> lookups) const;
  void SearchTogether(std::span<const Lookup> lookups) const;
  void CountSearch(size_t part) const;
  RisingList ListPlaces(const Part& part) const;
  Group GroupAt(uint64_t number) const;
  uint64_t DrawsBefore(uint64_t place) const;
  size_t PartOf(uint64_t draw) const;

  const std::shared_ptr<const Weights> weights_;
  const uint64_t count_;
  const uint64_t key_;
  const uint64_t offset_;
  const uint64_t list_room_;
  std::vector<Part> parts_;
  std::vector<uint64_t> starts_;  // Each part's first number.

  mutable std::shared_mutex mutex_;
  mutable std::vector<Listing> listings_;  // By part.
  mutable std::deque<size_t> listed_;      // Oldest first.
  mutable uint64_t listed_bytes_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_DRAWS_H_
