#ifndef SHARDFEED_SERVER_PLAN_SHARD_LINE_H_
#define SHARDFEED_SERVER_PLAN_SHARD_LINE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "server/plan/blocks.h"
#include "server/plan/order_spec.h"

namespace shardfeed::server {

// An epoch's permuted files, end to end, cut into lanes and those into groups of a few files. Each group's blocks are
// permuted among themselves. docs/algorithms.md defines it, and stored states depend on every detail. Immutable.
class ShardLine {
 public:
  struct Group {
    uint64_t offset;       // Of its first sample in the line,
    uint64_t first_place;  // and of its first run among all runs.
    size_t first_part;
  };

  // Both lists have their end last. The first holds ids, and the second offsets in the line.
  ShardLine(Blocks blocks, std::span<const uint64_t> file_starts, std::span<const uint64_t> lane_starts,
            uint64_t files_in_group, uint64_t key);

  // With one more for the line's end.
  const std::vector<Group>& groups() const { return groups_; }
  std::vector<size_t> FilesOf(size_t group) const;

  // A block, or the part of one that lies in its file and lane.
  IdRange RunAt(uint64_t place) const;

 private:
  // What one lane has of one file.
  struct Part {
    size_t file;
    IdRange ids;
    uint64_t first_block;
    uint64_t blocks_before;  // In the line.
  };

  const Blocks blocks_;
  const uint64_t key_;
  std::vector<Part> parts_;
  std::vector<Group> groups_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_SHARD_LINE_H_
