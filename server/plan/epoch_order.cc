#include "server/plan/epoch_order.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "common/arithmetic.h"
#include "common/text.h"
#include "server/base/weak_map.h"
#include "server/plan/block_line.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {

namespace {

// One lane of the line. A run is a block, or the part of one that lies in the lane.
class LaneRuns {
 public:
  LaneRuns(const Blocks& blocks, const Permutation& permutation, BlockLine& line, IdRange offsets)
      : line_(line),
        offsets_(offsets),
        first_(line.PlaceOf(offsets.first)),
        count_(line.PlaceOf(offsets.end() - 1) + 1 - first_) {
    const auto bytes_of = [&](uint64_t run) {
      return blocks.Bytes({blocks.Block(permutation(first_ + run)).first, OffsetOf(run + 1) - OffsetOf(run)});
    };
    shift_ = bytes_of(0) - line.Before(first_ + 1).bytes;
    total_ = BytesBefore(count_ - 1) + bytes_of(count_ - 1);
  }

  uint64_t first_place() const { return first_; }

  uint64_t OffsetOf(uint64_t run) const {
    return std::clamp(line_.Before(first_ + run).samples, offsets_.first, offsets_.end());
  }

  // Calls visit(first run) for each of the fewest pools of at most `limit` bytes, as even as can be.
  template <typename Visit>
  void CutPools(uint64_t limit, Visit visit) const {
    // Filling pools from the lane's end gives the fewest that will do, and the earliest run at which each may start.
    std::vector<uint32_t> earliest_starts;
    uint64_t length = 1;  // Of the last pool, which the next is likely to have too.
    for (uint64_t end = count_; end > 0; end -= length) {
      const uint64_t before_end = BytesBefore(end);
      length = end - FirstWhere(0, end - 1, end - length,
                                [&](uint64_t run) { return before_end - BytesBefore(run) <= limit; });
      earliest_starts.push_back(end - length);
    }

    // Each pool then takes the runs that it must, and more while they bring it nearer an equal share of what is left.
    uint64_t start = 0;
    for (size_t pools_left = earliest_starts.size(); pools_left > 1; --pools_left, start += length) {
      visit(start);
      const uint64_t before = BytesBefore(start);
      const uint64_t share = (total_ - before) / pools_left;
      const auto is_left_over = [&](uint64_t run) {
        const uint64_t filled = BytesBefore(run) - before;
        const uint64_t bytes = BytesBefore(run + 1) - before - filled;
        return filled + bytes > limit || filled + bytes / 2 > share;
      };
      const uint64_t latest = count_ - pools_left + 1;
      const uint64_t least = std::clamp<uint64_t>(earliest_starts[pools_left - 2], start + 1, latest);
      length = FirstWhere(least, latest, std::max(least, start + length), is_left_over) - start;
    }
    visit(start);
  }

 private:
  uint64_t BytesBefore(uint64_t run) const {
    return run == 0 ? 0 : run == count_ ? total_ : line_.Before(first_ + run).bytes + shift_;
  }

  BlockLine& line_;
  const IdRange offsets_;
  const uint64_t first_;
  const uint64_t count_;
  uint64_t shift_ = 0;  // From the line's sums to the lane's. It wraps round.
  uint64_t total_ = 0;
};

}  // namespace

struct EpochOrder::PoolRuns {
  std::vector<uint64_t> starts;  // Offsets in the line, and the pool's end last.
  std::vector<uint64_t> ids;     // Each run's first.
  Permutation mix;
};

EpochOrder::EpochOrder(const OrderSpec& spec, Blocks blocks, uint64_t epoch, CacheFolder& folder,
                       std::span<const uint64_t> file_starts)
    : spec_(spec),
      key_(DeriveKey({spec.seed, epoch})),
      blocks_(std::move(blocks)),
      permutation_(blocks_.count(), DeriveKey({key_, kBlockKey})) {
  if (!spec.settings.has_pools()) return;
  TableWriter<Bound> bounds(folder);
  if (spec.settings.shuffle == Shuffle::kShard) {
    CutGroups(file_starts, bounds);
    bounds_ = bounds.Finish();
    return;
  }
  BlockLine line(blocks_, permutation_);
  for (uint64_t lane = 0; lane < std::min(spec.settings.lanes, spec.range.count); ++lane) {
    const LaneRuns runs(blocks_, permutation_, line, {LaneStart(lane), LaneStart(lane + 1) - LaneStart(lane)});
    lane_skips_.push_back(LaneStart(lane) - line.Before(runs.first_place()).samples);
    runs.CutPools(spec.settings.shuffle_bytes / spec.settings.lanes, [&](uint64_t run) {
      bounds.Add({runs.OffsetOf(run), runs.first_place() + run});
    });
  }
  bounds.Add({spec.range.count, blocks_.count()});
  bounds_ = bounds.Finish();
}

// A group has the fewest pools that are within the limit on average, and each starts with the first run past its share.
void EpochOrder::CutGroups(std::span<const uint64_t> file_starts, TableWriter<Bound>& bounds) {
  const ShuffleSettings& settings = spec_.settings;
  std::vector<uint64_t> lane_starts;
  for (uint64_t lane = 0; lane <= std::min(settings.lanes, spec_.range.count); ++lane) {
    lane_starts.push_back(LaneStart(lane));
  }
  lane_skips_.resize(lane_starts.size());
  const std::vector<ShardLine::Group>& groups =
      shards_.emplace(blocks_, file_starts, lane_starts, settings.shuffle_files, key_).groups();
  std::vector<BlockSize> runs;
  for (size_t g = 0; g + 1 < groups.size(); ++g, runs.clear()) {
    uint64_t bytes = 0;
    for (uint64_t place = groups[g].first_place; place < groups[g + 1].first_place; ++place) {
      const IdRange run = shards_->RunAt(place);
      bytes += runs.emplace_back(BlockSize{run.count, std::max<uint64_t>(1, blocks_.Bytes(run))}).bytes;
    }
    const uint64_t pools = DivideRoundingUp(bytes, std::max<uint64_t>(1, settings.shuffle_bytes / settings.lanes));
    BlockSize before;
    for (uint64_t i = 0, begun = 0; i < runs.size(); ++i) {
      const uint64_t pool = MultiplyDivide(before.bytes, pools, bytes);
      if (std::exchange(begun, pool + 1) <= pool) {
        bounds.Add({groups[g].offset + before.samples, groups[g].first_place + i});
      }
      before = {before.samples + runs[i].samples, before.bytes + runs[i].bytes};
    }
  }
  bounds.Add({spec_.range.count, groups.back().first_place});
}

uint64_t EpochOrder::TableBytes(const OrderSpec& spec, const Blocks& blocks, const CacheFolder& folder) {
  constexpr uint64_t kBlocksInPool = 1024;  // And one more for each short segment.
  constexpr uint64_t kBoundsInMemory = 1024;
  constexpr uint64_t kBytesForFile = 96;
  if (!spec.settings.has_pools()) return 0;
  const uint64_t files = spec.settings.shuffle == Shuffle::kShard ? blocks.segment_count() + spec.settings.lanes : 0;
  const uint64_t runs = blocks.count() + spec.settings.lanes;
  const uint64_t fillings = DivideRoundingUp(blocks.total_bytes(), spec.settings.shuffle_bytes);
  const uint64_t pools = std::min(runs, SaturatingMultiply(2 * spec.settings.lanes, fillings));
  const uint64_t in_pool =
      std::min(runs, kBlocksInPool + spec.settings.lanes + blocks.segment_count() / std::max<uint64_t>(1, fillings));
  return (in_pool + (folder.is_set() ? std::min(pools, kBoundsInMemory) : pools)) * sizeof(Bound) +
         files * kBytesForFile;
}

uint64_t EpochOrder::LaneStart(uint64_t lane) const {
  const uint64_t lanes = spec_.settings.lanes;
  return lane * (spec_.range.count / lanes) + std::min(lane, spec_.range.count % lanes);
}

uint64_t EpochOrder::LineOffset(uint64_t position) const {
  return LaneStart(position % spec_.settings.lanes) + position / spec_.settings.lanes;
}

uint64_t EpochOrder::LaneAt(uint64_t offset) const {
  const uint64_t short_length = spec_.range.count / spec_.settings.lanes;
  const uint64_t long_lanes = spec_.range.count % spec_.settings.lanes;
  return offset < LaneStart(long_lanes) ? offset / (short_length + 1) : (offset - long_lanes) / short_length;
}

size_t EpochOrder::PoolAtOffset(uint64_t offset) const {
  return std::partition_point(bounds_.begin(), bounds_.end(),
                              [offset](const Bound& bound) { return bound.offset <= offset; }) -
         bounds_.begin() - 1;
}

std::shared_ptr<const EpochOrder::PoolRuns> EpochOrder::RunsOf(size_t pool) const {
  std::lock_guard lock(mutex_);
  return FindOrMake(runs_, pool, [&] {
    const uint64_t first = bounds_[pool].offset;
    const uint64_t end = bounds_[pool + 1].offset;
    PoolRuns runs{{first}, {}, Permutation(end - first, DeriveKey({key_, kPoolKey, pool}))};
    uint64_t skipped = first == LaneStart(LaneAt(first)) ? lane_skips_[LaneAt(first)] : 0;
    for (uint64_t place = bounds_[pool].place; runs.starts.back() < end; ++place, skipped = 0) {
      const IdRange block = shards_ ? shards_->RunAt(place) : blocks_.Block(permutation_(place));
      runs.ids.push_back(block.first + skipped);
      runs.starts.push_back(std::min(end, runs.starts.back() + block.count - skipped));
    }
    runs.starts.shrink_to_fit();
    runs.ids.shrink_to_fit();
    return std::make_shared<const PoolRuns>(std::move(runs));
  });
}

uint64_t EpochOrder::Reader::IdAt(uint64_t position) {
  const OrderSpec& spec = order_->spec_;
  if (spec.settings.shuffle == Shuffle::kNone) return spec.range.first + position;
  if (spec.settings.shuffle == Shuffle::kGlobal) {
    return spec.range.first + Permutation(spec.range.count, DeriveKey({order_->key_, kSampleKey}))(position);
  }
  const uint64_t unmixed = order_->LineOffset(position);
  std::shared_ptr<const PoolRuns>& pool = by_lane_[position % spec.settings.lanes];
  if (pool == nullptr || unmixed < pool->starts.front() || unmixed >= pool->starts.back()) {
    pool = order_->RunsOf(order_->PoolAtOffset(unmixed));
  }
  const std::vector<uint64_t>& starts = pool->starts;
  const uint64_t offset = starts.front() + pool->mix(unmixed - starts.front());
  const size_t run = std::upper_bound(starts.begin(), starts.end(), offset) - starts.begin() - 1;
  return pool->ids[run] + (offset - starts[run]);
}

size_t EpochOrder::PoolAt(uint64_t position) const { return PoolAtOffset(LineOffset(position)); }

EpochOrder::Pool EpochOrder::pool(size_t number) const {
  return {PositionOf(bounds_[number].offset), PositionOf(bounds_[number + 1].offset - 1)};
}

uint64_t EpochOrder::PositionOf(uint64_t offset) const {
  const uint64_t lane = LaneAt(offset);
  return (offset - LaneStart(lane)) * spec_.settings.lanes + lane;
}

EpochOrder::Group EpochOrder::GroupAt(uint64_t position) const {
  const std::vector<ShardLine::Group>& groups = shards_->groups();
  const auto next = std::ranges::upper_bound(groups, LineOffset(position), {}, &ShardLine::Group::offset);
  return {static_cast<size_t>(next - groups.begin() - 1), PositionOf(next->offset - 1)};
}

std::vector<IdRange> EpochOrder::PoolIds(size_t number) const {
  const std::shared_ptr<const PoolRuns> runs = RunsOf(number);
  std::vector<IdRange> ids(runs->ids.size());
  for (size_t run = 0; run < ids.size(); ++run) ids[run] = {runs->ids[run], runs->starts[run + 1] - runs->starts[run]};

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
