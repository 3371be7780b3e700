#ifndef SHARDFEED_SERVER_PLAN_EPOCH_ORDER_H_
#define SHARDFEED_SERVER_PLAN_EPOCH_ORDER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/plan/blocks.h"
#include "server/plan/order_spec.h"

namespace shardfeed::server {

// One epoch's permutation of a range of ids, as docs/order.md defines it. Stored states depend on every detail.
// Immutable.
class EpochOrder {
 public:
  // Samples of one lane that are mixed among themselves.
  struct Pool {
    uint64_t first_position;  // Its positions run from here to last_position, `lanes` apart.
    uint64_t last_position;
  };

  // `spec` has normalized settings, and `blocks` was cut for it.
  EpochOrder(const OrderSpec& spec, const Blocks& blocks, uint64_t epoch);

  // The most memory that an order of this kind takes.
  static uint64_t TableBytes(const OrderSpec& spec, const Blocks& blocks);

  // `position` is below the range's count.
  uint64_t IdAt(uint64_t position) const;

  // Only the block shuffle has pools. They are numbered lane by lane, and in order within a lane.
  size_t pool_count() const { return pool_runs_.empty() ? 0 : pool_runs_.size() - 1; }
  size_t PoolAt(uint64_t position) const;
  Pool pool(size_t number) const;
  std::vector<IdRange> PoolIds(size_t number) const;

 private:
  // The line is the permuted blocks end to end. A run is a block, or the part of it that lies in one lane.
  void LayOutRuns(const Blocks& blocks);
  void CutPools(const Blocks& blocks, size_t first_run, size_t end_run);
  IdRange Run(size_t run) const { return {run_ids_[run], run_starts_[run + 1] - run_starts_[run]}; }

  uint64_t LaneStart(uint64_t lane) const;
  uint64_t LineOffset(uint64_t position) const;
  size_t PoolAtOffset(uint64_t offset) const;

  OrderSpec spec_;
  uint64_t key_;
  std::vector<uint64_t> run_starts_;  // Offsets in the line, and its length last.
  std::vector<uint64_t> run_ids_;     // Each run's first id.
  std::vector<uint32_t> pool_runs_;   // Each pool's first run, and the number of runs last.
};

// A warning, with the shuffle_bytes that would mend it, if lanes have several pools of too few blocks to mix well.
std::optional<std::string> PoorMixingWarning(const OrderSpec& spec, const Blocks& blocks);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_EPOCH_ORDER_H_
