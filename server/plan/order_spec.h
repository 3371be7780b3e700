// The inputs of an order. With the epoch they decide it, and nothing else does.
#ifndef SHARDFEED_SERVER_PLAN_ORDER_SPEC_H_
#define SHARDFEED_SERVER_PLAN_ORDER_SPEC_H_

#include <compare>
#include <cstdint>

#include "absl/status/status.h"
#include "shardfeed/order.h"

namespace shardfeed::server {

// Limits that keep every position, and every sum of two, within 64 bits.
inline constexpr uint64_t kMaxSamples = uint64_t{1} << 56;
inline constexpr uint64_t kMaxEpoch = uint64_t{1} << 62;
inline constexpr uint64_t kMaxLanes = 65536;

struct ShuffleSettings {
  Shuffle shuffle = Shuffle::kBlock;
  uint64_t shuffle_bytes = uint64_t{1} << 30;
  uint64_t lanes = 1;
  uint64_t shuffle_files = 16;

  bool has_pools() const { return shuffle == Shuffle::kBlock || shuffle == Shuffle::kShard; }

  absl::Status Validate() const;

  // Resets what the kind of shuffle has no use for, so that equal orders compare equal.
  ShuffleSettings Normalized() const {
    if (shuffle == Shuffle::kShard) return *this;
    return has_pools() ? ShuffleSettings{shuffle, shuffle_bytes, lanes} : ShuffleSettings{shuffle};
  }

  auto operator<=>(const ShuffleSettings&) const = default;
};

// Consecutive ids.
struct IdRange {
  uint64_t first = 0;
  uint64_t count = 0;

  uint64_t end() const { return first + count; }
  auto operator<=>(const IdRange&) const = default;
};

// What the order needs to know of a file. A dataset is a list of these, end to end.
struct Segment {
  uint64_t samples = 0;
  uint64_t bytes = 0;           // Decoded, over all of the dataset's fields.
  uint64_t block_multiple = 1;  // Samples in the tallest chunk that counts.
  uint64_t least_block = 1;     // Samples; more than 1 where they overlap.
};

struct OrderSpec {
  IdRange range;
  uint64_t seed = 0;
  ShuffleSettings settings;

  auto operator<=>(const OrderSpec&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_ORDER_SPEC_H_
