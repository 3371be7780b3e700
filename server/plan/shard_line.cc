#include "server/plan/shard_line.h"

#include <algorithm>

#include "server/plan/permutation.h"

namespace shardfeed::server {

ShardLine::ShardLine(Blocks blocks, std::span<const uint64_t> file_starts, std::span<const uint64_t> lane_starts,
                     uint64_t files_in_group, uint64_t key)
    : blocks_(std::move(blocks)), key_(key) {
  const Permutation files(file_starts.size() - 1, DeriveKey({key, kFileKey}));
  uint64_t offset = 0;
  uint64_t place = 0;
  for (size_t i = 0, next_lane = 0; i + 1 < file_starts.size(); ++i) {
    const size_t file = files(i);
    for (uint64_t first = file_starts[file]; first < file_starts[file + 1]; first = parts_.back().ids.end()) {
      const bool begins_lane = offset == lane_starts[next_lane];
      if (begins_lane) ++next_lane;
      if (begins_lane || parts_.size() - groups_.back().first_part == files_in_group) {
        groups_.push_back({offset, place, parts_.size()});
      }
      const IdRange ids{first, std::min(file_starts[file + 1] - first, lane_starts[next_lane] - offset)};
      const Part& part = parts_.emplace_back(Part{file, ids, blocks_.NumberOf(first), place});
      place += blocks_.NumberOf(ids.end() - 1) + 1 - part.first_block;
      offset += ids.count;
    }
  }
  groups_.push_back({offset, place, parts_.size()});
}

std::vector<size_t> ShardLine::FilesOf(size_t group) const {
  std::vector<size_t> files;
  for (size_t i = groups_[group].first_part; i < groups_[group + 1].first_part; ++i) files.push_back(parts_[i].file);
  return files;
}

IdRange ShardLine::RunAt(uint64_t place) const {
  const auto group = std::prev(std::ranges::upper_bound(groups_, place, {}, &Group::first_place));
  const Permutation mix(group[1].first_place - group->first_place, DeriveKey({key_, kGroupKey, group->offset}));
  const uint64_t unmixed = group->first_place + mix(place - group->first_place);
  const Part& part = *std::prev(std::ranges::upper_bound(parts_, unmixed, {}, &Part::blocks_before));
  const IdRange block = blocks_.Block(part.first_block + unmixed - part.blocks_before);
  const uint64_t first = std::max(block.first, part.ids.first);
  return {first, std::min(block.end(), part.ids.end()) - first};
}

}  // namespace shardfeed::server
