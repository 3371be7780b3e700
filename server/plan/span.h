// Cutting one span of an order into units, which are a token budget's batches or packed rows. docs/batching.md defines
// both, and stored states depend on every detail.
#ifndef SHARDFEED_SERVER_PLAN_SPAN_H_
#define SHARDFEED_SERVER_PLAN_SPAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "common/arithmetic.h"

namespace shardfeed::server {

inline constexpr uint64_t kDefaultSpanSamples = 16'384;
inline constexpr uint64_t kMostSegmentsInRow = 1024;

// All or part of one sample.
struct Item {
  uint64_t id = 0;
  uint64_t offset = 0;  // These two are for packing, and count the end token too.
  uint64_t length = 0;

  bool operator==(const Item&) const = default;
};

// No unit is empty. It has none only if filters have left all its samples out. Immutable.
struct Span {
  size_t units() const { return starts.size() - 1; }
  std::span<const Item> Unit(size_t unit) const {
    return std::span(items).subspan(starts[unit], starts[unit + 1] - starts[unit]);
  }

  std::vector<Item> items;
  std::vector<size_t> starts = {0};                  // Each unit's first item, and their number last.
  std::vector<std::vector<uint64_t>> tokens_before;  // By field, and as `starts`. Without padding.
};

// How one field is laid out in a batch.
struct PaddedField {
  bool is_flat = false;
  uint64_t multiple = 1;  // A fixed length is a multiple that no sample exceeds.

  uint64_t Padded(uint64_t length) const { return RoundUp(length == 0 ? 1 : length, multiple); }
};

struct Budget {
  uint64_t tokens = 0;
  uint64_t most_samples = 0;
  uint64_t multiple = 1;
  std::vector<PaddedField> fields;
};

// `lengths` is by field, and then as `ids`. Each sample fits alone.
Span CutByBudget(std::span<const uint64_t> ids, const std::vector<std::vector<uint64_t>>& lengths, const Budget& budget,
                 uint64_t key);

// Each sample is a unit.
Span InOrder(std::span<const uint64_t> ids, const std::vector<std::vector<uint64_t>>& lengths);

// Splits what is longer than a row.
Span Pack(std::span<const uint64_t> ids, std::span<const uint64_t> lengths, uint64_t row_length, uint64_t key);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_SPAN_H_
