#include "server/plan/block_line.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace shardfeed::server {

BlockLine::BlockLine(const Blocks& blocks, const Permutation& permutation)
    : blocks_(blocks), permutation_(permutation) {
  constexpr uint64_t kMostMarks = 1 << 16;
  if (auto irregular = blocks.Irregular(std::min(kMostMarks, blocks.count() / 2))) {
    usual_ = irregular->first;
    std::vector<uint64_t>& places = irregular->second;
    for (uint64_t& block : places) block = permutation.Inverse(block);
    std::sort(places.begin(), places.end());
    for (const uint64_t place : places) {
      const BlockSize before = Before(place);
      const BlockSize own = blocks.SizeOf(permutation(place));
      marks_.push_back({place + 1, {before.samples + own.samples, before.bytes + own.bytes}});
    }
    return;
  }
  const uint64_t stride = DivideRoundingUp(blocks.count(), kMostMarks);
  for (uint64_t place = stride; place < blocks.count(); place += stride) marks_.push_back({place, Before(place)});
}

BlockSize BlockLine::Before(uint64_t place) {
  const Mark& mark = *std::prev(
      std::partition_point(marks_.begin(), marks_.end(), [place](const Mark& each) { return each.place <= place; }));
  const uint64_t past = place - mark.place;
  if (usual_) return {mark.before.samples + past * usual_->samples, mark.before.bytes + past * usual_->bytes};
  if (past < std::max(place, last_.place) - std::min(place, last_.place)) last_ = mark;
  while (last_.place < place) {
    const BlockSize size = blocks_.SizeOf(permutation_(last_.place++));
    last_.before = {last_.before.samples + size.samples, last_.before.bytes + size.bytes};
  }
  while (last_.place > place) {
    const BlockSize size = blocks_.SizeOf(permutation_(--last_.place));
    last_.before = {last_.before.samples - size.samples, last_.before.bytes - size.bytes};
  }
  return last_.before;
}

uint64_t BlockLine::PlaceOf(uint64_t offset) {
  return FirstWhere(0, blocks_.count(), last_.place,
                    [&](uint64_t place) { return Before(place + 1).samples > offset; });
}

}  // namespace shardfeed::server
