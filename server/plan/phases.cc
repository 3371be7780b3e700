#include "server/plan/phases.h"

#include <algorithm>
#include <numeric>

#include "common/arithmetic.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

std::vector<uint64_t> WeightsBefore(std::span<const uint64_t> weights) {
  std::vector<uint64_t> sums(weights.size() + 1);
  std::partial_sum(weights.begin(), weights.end(), sums.begin() + 1);
  return sums;
}

}  // namespace

Phases::Phases(std::span<const uint64_t> weights, uint64_t epoch_samples, uint64_t span_samples)
    : epoch_samples_(epoch_samples),
      span_samples_(span_samples),
      phases_{{0, WeightsBefore(weights), std::vector<Count>(weights.size()), 0}} {}

void Phases::Add(uint64_t start, std::span<const uint64_t> weights) {
  const uint64_t within = start % epoch_samples_;
  const uint64_t bound =
      std::min(epoch_samples_, RoundUp(RoundUp(within, std::max<uint64_t>(1, span_samples_)), kStretch));
  const uint64_t begin = std::max(last_begin(), SaturatingAdd(start - within, bound));
  std::vector<uint64_t> sums = WeightsBefore(weights);
  if (sums == phases_.back().weights_before) return;
  phases_.push_back({begin, std::move(sums), CountsOf(begin),
                     StableHash().AddNumber(hash()).AddNumber(begin).AddNumbers(weights).value()});
}

// One more to share out adds to exactly one side, so no source's count ever falls. Rounding cumulative shares would not
// do that.
void Phases::Split(const Phase& phase, Count count, size_t first, size_t end, std::vector<Count>& counts) {
  if (end - first == 1) counts[first] += count;
  if (end - first == 1 || count == 0) return;
  const std::vector<uint64_t>& before = phase.weights_before;
  const size_t middle = first + (end - first) / 2;
  const uint64_t all = before[end] - before[first];
  const Count left = (count * (before[middle] - before[first]) + all / 2) / all;
  Split(phase, left, first, middle, counts);
  Split(phase, count - left, middle, end, counts);
}

std::vector<Phases::Count> Phases::CountsOf(Count drawn) const {
  const Phase& phase =
      *std::prev(std::ranges::partition_point(phases_, [drawn](const Phase& each) { return each.begin <= drawn; }));
  std::vector<Count> counts = phase.drawn_before;
  Split(phase, drawn - phase.begin, 0, counts.size(), counts);
  return counts;
}

std::vector<Phases::Count> Phases::Counts(const Cursor& at) const {
  return CountsOf(Count{at.epoch} * epoch_samples_ + std::min(at.position, epoch_samples_));
}

uint64_t Phases::Horizon(const Cursor& at) const {
  const uint64_t within =
      span_samples_ == 0 ? at.position : SaturatingMultiply(at.span + (at.unit > 0 ? 1 : 0), span_samples_);
  return SaturatingAdd(SaturatingMultiply(at.epoch, epoch_samples_), std::min(within, epoch_samples_));
}

void Phases::Stamp(const Cursor& at, OrderHashes& hashes) const {
  hashes.erase(OrderInput::kPhases);
  const uint64_t horizon = Horizon(at);
  for (size_t i = 1; i < phases_.size() && phases_[i].begin < horizon; ++i) {
    hashes[OrderInput::kPhases] = phases_[i].hash;
  }
}

}  // namespace shardfeed::server
