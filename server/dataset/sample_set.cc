#include "server/dataset/sample_set.h"

#include <algorithm>

#include "server/plan/blocks.h"

namespace shardfeed::server {

SampleSet::SampleSet(const Layout& layout, std::shared_ptr<const WindowsLayout> windows, IdSet ids)
    : layout_(layout), windows_(std::move(windows)), ids_(std::move(ids)) {
  if (size() != layout.samples()) hashes_[OrderInput::kSubset] = ids_.hash();
  if (windows_ != nullptr) hashes_[OrderInput::kWindow] = windows_->shape().Hash();
}

bool SampleSet::Contains(uint64_t id) const {
  return id < layout_.samples() && ids_.PlacesBefore(id + 1) > ids_.PlacesBefore(id);
}

std::vector<Segment> SampleSet::Segments(uint64_t shuffle_bytes) const {
  if (size() == layout_.samples()) return layout_.segments();
  const Blocks blocks(layout_.segments(), {0, layout_.samples()}, shuffle_bytes);
  std::vector<Segment> segments;
  for (uint64_t number = 0; number < blocks.count(); ++number) {
    const IdRange block = blocks.Block(number);
    const uint64_t samples = ids_.PlacesBefore(block.end()) - ids_.PlacesBefore(block.first);
    if (samples > 0) segments.push_back({samples, blocks.Bytes(block), samples});
  }
  return segments;
}

}  // namespace shardfeed::server
