#ifndef SHARDFEED_SERVER_PLAN_BLOCK_LINE_H_
#define SHARDFEED_SERVER_PLAN_BLOCK_LINE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "server/plan/blocks.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {

// An epoch's permuted blocks, end to end. It tells how much lies before any place among them, and holds at most about
// 2^16 figures for that. One thread at a time.
class BlockLine {
 public:
  // Both outlive it. This looks at every block, unless nearly all are of one size.
  BlockLine(const Blocks& blocks, const Permutation& permutation);

  // `place` is at most the number of blocks. Quickest near the last.
  BlockSize Before(uint64_t place);

  // The place of the block that holds a sample of the line.
  uint64_t PlaceOf(uint64_t offset);

 private:
  struct Mark {
    uint64_t place = 0;
    BlockSize before;
  };

  const Blocks& blocks_;
  const Permutation& permutation_;
  std::optional<BlockSize> usual_;  // If set, the size of every block that no mark follows.
  std::vector<Mark> marks_ = {{}};
  Mark last_;
};

// The first number from `low` to `high` of which `holds`, which holds of all later ones too, or else `high`. It is not
// asked about `high`. Quickest if that is near `guess`.
template <typename Holds>
uint64_t FirstWhere(uint64_t low, uint64_t high, uint64_t guess, Holds holds) {
  for (uint64_t step = 1; low < high; step = std::min(2 * step, high)) {
    guess = guess < low || guess >= high ? low + (high - low) / 2 : guess;
    holds(guess) ? high = std::exchange(guess, guess - step) : low = std::exchange(guess, guess + step) + 1;
  }
  return low;
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_BLOCK_LINE_H_
