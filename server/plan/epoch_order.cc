#include "server/plan/epoch_order.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "common/arithmetic.h"
#include "common/text.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {

EpochOrder::EpochOrder(const OrderSpec& spec, const Blocks& blocks, uint64_t epoch)
    : spec_(spec), key_(DeriveKey({spec.seed, epoch})) {
  if (spec.settings.shuffle != Shuffle::kBlock) return;
  LayOutRuns(blocks);
  size_t first_run = 0;
  for (uint64_t lane = 0; lane < std::min(spec.settings.lanes, spec.range.count); ++lane) {
    const size_t end_run =
        std::lower_bound(run_starts_.begin(), run_starts_.end(), LaneStart(lane + 1)) - run_starts_.begin();
    CutPools(blocks, first_run, end_run);
    first_run = end_run;
  }
  pool_runs_.push_back(run_ids_.size());
}

uint64_t EpochOrder::TableBytes(const OrderSpec& spec, const Blocks& blocks) {
  if (spec.settings.shuffle != Shuffle::kBlock) return 0;
  return (blocks.count() + spec.settings.lanes) * (2 * sizeof(uint64_t) + 2 * sizeof(uint32_t));
}

void EpochOrder::LayOutRuns(const Blocks& blocks) {
  run_starts_.reserve(blocks.count() + spec_.settings.lanes);
  run_ids_.reserve(blocks.count() + spec_.settings.lanes);
  const Permutation permutation(blocks.count(), DeriveKey({key_, kBlockKey}));
  uint64_t offset = 0;
  uint64_t next_lane = 1;
  for (uint64_t i = 0; i < blocks.count(); ++i) {
    for (IdRange rest = blocks.Block(permutation(i)); rest.count > 0;) {
      const uint64_t lane_end = LaneStart(next_lane);
      const uint64_t taken = std::min(rest.count, lane_end - offset);
      run_starts_.push_back(offset);
      run_ids_.push_back(rest.first);
      rest = {rest.first + taken, rest.count - taken};
      offset += taken;
      if (offset == lane_end) ++next_lane;
    }
  }
  run_starts_.push_back(offset);
}

void EpochOrder::CutPools(const Blocks& blocks, size_t first_run, size_t end_run) {
  const uint64_t limit = spec_.settings.shuffle_bytes / spec_.settings.lanes;

  // Filling pools from the lane's end gives the fewest that will do, and the earliest run at which each may start.
  std::vector<uint32_t> earliest_starts;
  uint64_t bytes_left = 0;
  for (size_t run = end_run; run > first_run;) {
    uint64_t filled = blocks.Bytes(Run(--run));
    while (run > first_run && SaturatingAdd(filled, blocks.Bytes(Run(run - 1))) <= limit) {
      filled += blocks.Bytes(Run(--run));
    }
    earliest_starts.push_back(run);
    bytes_left += filled;
  }

  // Each pool then takes the runs that it must, and more while they bring it nearer an equal share of what is left.
  size_t run = first_run;
  for (size_t pools_left = earliest_starts.size(); pools_left > 0; --pools_left) {
    pool_runs_.push_back(run);
    const size_t least_end = pools_left == 1 ? end_run : earliest_starts[pools_left - 2];
    const uint64_t share = bytes_left / pools_left;
    uint64_t filled = blocks.Bytes(Run(run++));
    for (; run + pools_left <= end_run; ++run) {
      const uint64_t bytes = blocks.Bytes(Run(run));
      if (run >= least_end && (SaturatingAdd(filled, bytes) > limit || filled + bytes / 2 > share)) break;
      filled += bytes;
    }
    bytes_left -= filled;
  }
}

uint64_t EpochOrder::LaneStart(uint64_t lane) const {
  const uint64_t lanes = spec_.settings.lanes;
  return lane * (spec_.range.count / lanes) + std::min(lane, spec_.range.count % lanes);
}

uint64_t EpochOrder::LineOffset(uint64_t position) const {
  return LaneStart(position % spec_.settings.lanes) + position / spec_.settings.lanes;
}

size_t EpochOrder::PoolAtOffset(uint64_t offset) const {
  const auto after = std::partition_point(pool_runs_.begin(), pool_runs_.end(),
                                          [&](uint32_t run) { return run_starts_[run] <= offset; });
  return after - pool_runs_.begin() - 1;
}

uint64_t EpochOrder::IdAt(uint64_t position) const {
  if (spec_.settings.shuffle == Shuffle::kNone) return spec_.range.first + position;
  if (spec_.settings.shuffle == Shuffle::kGlobal) {
    return spec_.range.first + Permutation(spec_.range.count, DeriveKey({key_, kSampleKey}))(position);
  }
  const uint64_t unmixed = LineOffset(position);
  const size_t number = PoolAtOffset(unmixed);
  const auto first = run_starts_.begin() + pool_runs_[number];
  const auto end = run_starts_.begin() + pool_runs_[number + 1];
  const uint64_t offset = *first + Permutation(*end - *first, DeriveKey({key_, kPoolKey, number}))(unmixed - *first);
  const size_t run = std::upper_bound(first, end, offset) - run_starts_.begin() - 1;
  return run_ids_[run] + (offset - run_starts_[run]);
}

size_t EpochOrder::PoolAt(uint64_t position) const { return PoolAtOffset(LineOffset(position)); }

EpochOrder::Pool EpochOrder::pool(size_t number) const {
  const uint64_t lanes = spec_.settings.lanes;
  const uint64_t first = run_starts_[pool_runs_[number]];
  const uint64_t last = run_starts_[pool_runs_[number + 1]] - 1;
  const uint64_t short_length = spec_.range.count / lanes;
  const uint64_t long_lanes = spec_.range.count % lanes;
  const uint64_t lane =
      first < LaneStart(long_lanes) ? first / (short_length + 1) : (first - long_lanes) / short_length;
  return {(first - LaneStart(lane)) * lanes + lane, (last - LaneStart(lane)) * lanes + lane};
}

std::vector<IdRange> EpochOrder::PoolIds(size_t number) const {
  std::vector<IdRange> ids;
  ids.reserve(pool_runs_[number + 1] - pool_runs_[number]);
  for (size_t run = pool_runs_[number]; run < pool_runs_[number + 1]; ++run) ids.push_back(Run(run));
  return ids;
}

std::optional<std::string> PoorMixingWarning(const OrderSpec& spec, const Blocks& blocks) {
  constexpr uint64_t kEnoughBlocks = 32;
  const ShuffleSettings& settings = spec.settings;
  const bool fully_shuffled = blocks.total_bytes() <= settings.shuffle_bytes || blocks.count() == spec.range.count;
  if (settings.shuffle != Shuffle::kBlock || fully_shuffled) return std::nullopt;
  const uint64_t pools = DivideRoundingUp(blocks.total_bytes(), settings.shuffle_bytes) * settings.lanes;
  if (blocks.count() / pools >= kEnoughBlocks) return std::nullopt;

  // Evening the pools can halve them, unless there is room for few enough. One pool for everything always does.
  const uint64_t pools_wanted = std::max<uint64_t>(1, blocks.count() / (kEnoughBlocks * settings.lanes));
  const uint64_t enough = DivideRoundingUp(blocks.total_bytes(), pools_wanted);
  const uint64_t rounded = RoundUp(enough, std::bit_floor(std::max<uint64_t>(enough / 16, 1024)));
  return absl::StrCat("the shuffle mixes poorly: a pool holds about ",
                      CountOf(std::max<uint64_t>(1, blocks.count() / pools), "block"), " of up to ",
                      FormatSize(blocks.largest_block_bytes()), "; set shuffle_bytes to ", SizeSetting(rounded),
                      " or more");
}

}  // namespace shardfeed::server
