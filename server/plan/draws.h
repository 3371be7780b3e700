#ifndef SHARDFEED_SERVER_PLAN_DRAWS_H_
#define SHARDFEED_SERVER_PLAN_DRAWS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/base/table.h"
#include "server/plan/blocks.h"
#include "server/plan/order_spec.h"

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

// One epoch's draws, numbered so that an order can permute them as it would samples. docs/sampling.md defines them,
// and stored states depend on every detail. Immutable.
class Draws {
 public:
  // `spec` has the number of draws as its range, and `stored` has the blocks of the weights' places.
  Draws(std::shared_ptr<const Weights> weights, const OrderSpec& spec, const Blocks& stored, uint64_t epoch);

  // A bound on the number of parts, and on the memory that they take.
  static uint64_t MostParts(const OrderSpec& spec, const Blocks& stored);
  static constexpr uint64_t kPartBytes = 192;

  // For the block shuffle. Each is a part: all of a stored block's draws, or every k-th of a heavy one's.
  Blocks blocks(uint64_t shuffle_bytes) const;
  // The stored block that a draw is from.
  IdRange PlacesAround(uint64_t draw) const { return PartOf(draw).places; }
  // Replaces each draw by its sample's place. Many at once are several times quicker.
  void ToPlaces(std::span<uint64_t> draws) const;

  // For places at which files start, the draws before each.
  std::vector<uint64_t> FileStarts(std::span<const uint64_t> places) const;

 private:
  using Wide = __uint128_t;
  static constexpr size_t kAtOnce = 64;

  struct Part {
    uint64_t start;  // Its first number.
    IdRange draws;   // All of its block's, in stored order. It takes every `stride`-th from `offset`.
    uint64_t offset;
    uint64_t stride;
    IdRange places;
    uint64_t bytes;
  };

  // Where a group's draws begin, and its own offset.
  struct Group {
    uint64_t first_draw;
    uint64_t offset;
  };

  void SearchTogether(std::span<uint64_t> draws) const;
  Group GroupAt(uint64_t number) const;
  uint64_t DrawsBefore(uint64_t place) const;
  const Part& PartOf(uint64_t draw) const;

  const std::shared_ptr<const Weights> weights_;
  const uint64_t count_;
  const uint64_t key_;
  const uint64_t offset_;
  std::vector<Part> parts_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_DRAWS_H_
