#ifndef SHARDFEED_SERVER_PLAN_PHASES_H_
#define SHARDFEED_SERVER_PLAN_PHASES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "server/plan/schedule.h"
#include "server/plan/state.h"

namespace shardfeed::server {

// A mixture's weights through a run, and so how many samples each source has given at any point. docs/batching.md
// defines it, and stored states depend on every detail.
class Phases {
 public:
  using Count = __uint128_t;
  static constexpr uint64_t kStretch = 1024;

  // Each phase's weights have a sum from 1 to 2^62. `span_samples` is 0 unless the order is cut into spans.
  Phases(std::span<const uint64_t> weights, uint64_t epoch_samples, uint64_t span_samples = 0);

  // `start` counts samples over all epochs. The phase begins no sooner than the last, and is left out if it has that
  // one's weights.
  void Add(uint64_t start, std::span<const uint64_t> weights);

  uint64_t epoch_samples() const { return epoch_samples_; }
  uint64_t last_begin() const { return phases_.back().begin; }

  // By source, how many samples have been drawn before a stretch's start or end.
  std::vector<Count> Counts(const Cursor& at) const;

  // How many samples, over all epochs, the order depends on up to a cursor. A phase from there on has not begun.
  uint64_t Horizon(const Cursor& at) const;

  // Sets the hash of the later phases that have begun at a cursor.
  void Stamp(const Cursor& at, OrderHashes& hashes) const;

  // Of all the later phases; 0 if there is none.
  uint64_t hash() const { return phases_.back().hash; }

 private:
  struct Phase {
    uint64_t begin;
    std::vector<uint64_t> weights_before;  // And their sum last.
    std::vector<Count> drawn_before;
    uint64_t hash;  // Of it and those before it.
  };

  static void Split(const Phase& phase, Count count, size_t first, size_t end, std::vector<Count>& counts);
  std::vector<Count> CountsOf(Count drawn) const;

  uint64_t epoch_samples_;
  uint64_t span_samples_;
  std::vector<Phase> phases_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_PHASES_H_
