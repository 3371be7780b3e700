#include "server/plan/mixture_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/plan/permutation.h"

namespace shardfeed::server {

std::vector<uint64_t> WholeWeights(std::span<const double> given, std::span<const uint64_t> sizes, double temperature) {
  // Coarse enough that libraries whose pow() differ in the last bit will hardly ever disagree.
  const double unit = given.empty() ? 0x1p30 : 0x1p50;
  if (given.empty() && temperature == 1) return {sizes.begin(), sizes.end()};
  std::vector<double> shares(given.begin(), given.end());
  if (given.empty()) shares.assign(sizes.begin(), sizes.end());
  const double largest = *std::max_element(shares.begin(), shares.end());
  std::vector<uint64_t> weights;
  for (const double share : shares) {
    const double part = given.empty() ? std::pow(share / largest, 1 / temperature) : share / largest;
    weights.push_back(share == 0 ? 0 : std::max<uint64_t>(1, std::llround(part * unit)));
  }
  return weights;
}

std::vector<uint64_t> DivideShuffleBytes(std::span<const uint64_t> bytes, uint64_t shuffle_bytes) {
  std::vector<size_t> by_size(bytes.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::stable_sort(by_size.begin(), by_size.end(), [&](size_t a, size_t b) { return bytes[a] < bytes[b]; });
  std::vector<uint64_t> shares(bytes.size());
  size_t left = bytes.size();
  for (const size_t source : by_size) {
    const uint64_t share = std::min(bytes[source], shuffle_bytes / left--);
    shuffle_bytes -= share;
    shares[source] = std::max<uint64_t>(1, share);
  }
  return shares;
}

uint64_t SourceSeed(uint64_t seed, size_t source) { return DeriveKey({seed, kSourceKey, source}); }

Cursor MixtureOrder::CursorOf(size_t source, Count count) const {
  return {static_cast<uint64_t>(count / sizes_[source]), static_cast<uint64_t>(count % sizes_[source])};
}

std::vector<MixtureOrder::Reach> MixtureOrder::ReachOf(uint64_t epoch, IdRange positions) const {
  const std::vector<Count> before = phases_.Counts({epoch, positions.first / kStretch * kStretch});
  const std::vector<Count> after = phases_.Counts({epoch, RoundUp(positions.end(), kStretch)});
  std::vector<Reach> reach;
  for (size_t source = 0; source < sizes_.size(); ++source) {
    reach.push_back({CursorOf(source, before[source]), static_cast<uint64_t>(after[source] - before[source])});
  }
  return reach;
}

std::vector<MixtureOrder::Draw> MixtureOrder::Stretch(uint64_t epoch, uint64_t number) const {
  std::vector<Reach> quotas = ReachOf(epoch, {number * kStretch, kStretch});
  std::vector<uint32_t> slots;
  for (uint32_t source = 0; source < quotas.size(); ++source) slots.insert(slots.end(), quotas[source].count, source);
  const Permutation permutation(slots.size(), DeriveKey({seed_, epoch, kStretchKey, number}));
  std::vector<Draw> draws;
  draws.reserve(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const uint32_t source = quotas.size() == 1 ? 0 : slots[permutation(i)];
    Cursor& next = quotas[source].first;
    draws.push_back({source, next});
    if (++next.position == sizes_[source]) next = {next.epoch + 1, 0};
  }
  return draws;
}

}  // namespace shardfeed::server
