#ifndef SHARDFEED_SERVER_PLAN_MIXTURE_ORDER_H_
#define SHARDFEED_SERVER_PLAN_MIXTURE_ORDER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/plan/order_spec.h"
#include "server/plan/phases.h"
#include "server/plan/schedule.h"

namespace shardfeed::server {

inline constexpr size_t kMostSources = 1024;

// Whole numbers in the proportion of the `given` weights, or with none of size^(1 / temperature). Only 0 gives 0.
std::vector<uint64_t> WholeWeights(std::span<const double> given, std::span<const uint64_t> sizes, double temperature);

// Equal shares, except that a source with fewer `bytes` than its share leaves the rest to the others. None is 0.
std::vector<uint64_t> DivideShuffleBytes(std::span<const uint64_t> bytes, uint64_t shuffle_bytes);

// Which source each position takes its sample from, as in docs/algorithms.md. A source goes through passes of its
// own, on across the mixture's epochs. Stored states depend on every detail. Immutable.
class MixtureOrder {
 public:
  static constexpr uint64_t kStretch = Phases::kStretch;

  struct Draw {
    uint32_t source;
    Cursor at;  // The source's pass, and the position in that.
  };

  // Consecutive samples of one source, which may run on into later passes.
  struct Reach {
    Cursor first;
    uint64_t count = 0;

    bool operator==(const Reach&) const = default;
  };

  // No size is 0. One source whose size is that of an epoch is a plain dataset: its passes are the epochs.
  MixtureOrder(std::vector<uint64_t> sizes, Phases phases, uint64_t seed)
      : sizes_(std::move(sizes)), phases_(std::move(phases)), seed_(seed) {}

  const Phases& phases() const { return phases_; }

  uint64_t epoch_samples() const { return phases_.epoch_samples(); }

  // So that no source has more than 2^62 passes.
  uint64_t most_epochs() const {
    return sizes_.size() == 1 && sizes_[0] == epoch_samples() ? kMaxEpoch : kMaxEpoch / epoch_samples();
  }

  // The draws of a stretch's positions. The last of an epoch may be short.
  std::vector<Draw> Stretch(uint64_t epoch, uint64_t number) const;

  // By source, what is drawn in the stretches that some positions of an epoch touch.
  std::vector<Reach> ReachOf(uint64_t epoch, IdRange positions) const;

 private:
  using Count = Phases::Count;

  Cursor CursorOf(size_t source, Count count) const;

  std::vector<uint64_t> sizes_;
  Phases phases_;
  uint64_t seed_;
};

// The seed of a source's own order.
uint64_t SourceSeed(uint64_t seed, size_t source);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_MIXTURE_ORDER_H_
