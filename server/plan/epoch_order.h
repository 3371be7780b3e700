#ifndef SHARDFEED_SERVER_PLAN_EPOCH_ORDER_H_
#define SHARDFEED_SERVER_PLAN_EPOCH_ORDER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/base/table.h"
#include "server/plan/blocks.h"
#include "server/plan/order_spec.h"
#include "server/plan/permutation.h"
#include "server/plan/shard_line.h"

namespace shardfeed::server {

// One epoch's permutation of a range of ids, as docs/algorithms.md defines it. Stored states depend on every detail.
// It keeps only its pools' bounds, and works out a pool's blocks when they are needed. Thread-safe.
class EpochOrder {
  struct PoolRuns;

 public:
  // Samples of one lane that are mixed among themselves.
  struct Pool {
    uint64_t first_position;  // Its positions run from here to last_position, `lanes` apart.
    uint64_t last_position;
  };

  // Finds ids, and holds the blocks of the pool that it was last in, in each lane. One thread at a time.
  class Reader {
   public:
    explicit Reader(const EpochOrder& order) : order_(&order) {}

    // `position` is below the range's count.
    uint64_t IdAt(uint64_t position);

   private:
    const EpochOrder* order_;
    std::map<uint64_t, std::shared_ptr<const PoolRuns>> by_lane_;
  };

  // `spec` has normalized settings, and `blocks` was cut for it. The bounds of many pools are kept in `folder`. The
  // shard shuffle needs each file's first id, and the range's end last.
  EpochOrder(const OrderSpec& spec, Blocks blocks, uint64_t epoch, CacheFolder& folder,
             std::span<const uint64_t> file_starts = {});

  // About the most memory that an order of this kind takes.
  static uint64_t TableBytes(const OrderSpec& spec, const Blocks& blocks, const CacheFolder& folder);

  // Pools are numbered lane by lane, and in order within a lane.
  size_t pool_count() const { return bounds_.empty() ? 0 : bounds_.size() - 1; }
  size_t PoolAt(uint64_t position) const;
  Pool pool(size_t number) const;
  std::vector<IdRange> PoolIds(size_t number) const;

  // Of the shard shuffle: the files that are mixed around a position.
  struct Group {
    size_t number;
    uint64_t last_position;
  };
  Group GroupAt(uint64_t position) const;
  std::vector<size_t> FilesOf(size_t group) const { return shards_->FilesOf(group); }

 private:
  // Where a pool starts in the line of permuted blocks.
  struct Bound {
    uint64_t offset;
    uint64_t place;  // Of its first block.
  };

  void CutGroups(std::span<const uint64_t> file_starts, TableWriter<Bound>& bounds);
  uint64_t PositionOf(uint64_t offset) const;
  uint64_t LaneStart(uint64_t lane) const;
  uint64_t LaneAt(uint64_t offset) const;
  uint64_t LineOffset(uint64_t position) const;
  size_t PoolAtOffset(uint64_t offset) const;
  std::shared_ptr<const PoolRuns> RunsOf(size_t pool) const;

  const OrderSpec spec_;
  const uint64_t key_;
  const Blocks blocks_;
  const Permutation permutation_;     // Of the blocks.
  std::optional<ShardLine> shards_;   // In its place, for the shard shuffle.
  Table<Bound> bounds_;               // By pool, and the line's end last.
  std::vector<uint64_t> lane_skips_;  // By lane, the samples of its first block that the lanes before it have.

  mutable std::mutex mutex_;
  mutable std::map<size_t, std::weak_ptr<const PoolRuns>> runs_;
};

// A warning, with the shuffle_bytes that would mend it, if lanes have several pools of too few blocks to mix well.
std::optional<std::string> PoorMixingWarning(const OrderSpec& spec, const Blocks& blocks);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_EPOCH_ORDER_H_
