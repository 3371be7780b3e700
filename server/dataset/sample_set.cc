#include "server/dataset/sample_set.h"

#include <algorithm>

#include "server/base/hash.h"
#include "server/plan/blocks.h"

namespace shardfeed::server {

SampleSet::SampleSet(const Layout& layout, std::shared_ptr<const WindowsLayout> windows, const Subset* subset)
    : layout_(layout), windows_(std::move(windows)) {
  if (subset == nullptr) {
    ranges_ = {{0, layout.samples()}};
  } else if (!subset->of_objects) {
    ranges_ = subset->members;
  } else {
    for (const IdRange& objects : subset->members) {
      const uint64_t first = layout.IdsOfObject(objects.first).first;
      AppendIds({first, layout.IdsOfObject(objects.end() - 1).end() - first}, ranges_);
    }
  }
  starts_ = {0};
  for (const IdRange& range : ranges_) starts_.push_back(starts_.back() + range.count);
  if (size() != layout.samples()) {
    hashes_[OrderInput::kSubset] = StableHash().AddBytes(std::as_bytes(std::span(ranges_))).value();
  }
  if (windows_ != nullptr) hashes_[OrderInput::kWindow] = windows_->shape().Hash();
}

size_t SampleSet::RangeAt(uint64_t place) const {
  return std::upper_bound(starts_.begin(), starts_.end(), place) - starts_.begin() - 1;
}

uint64_t SampleSet::IdAt(uint64_t place) const {
  const size_t range = RangeAt(place);
  return ranges_[range].first + (place - starts_[range]);
}

std::vector<IdRange> SampleSet::IdsAt(IdRange places) const {
  std::vector<IdRange> ids;
  for (uint64_t place = places.first; place < places.end(); place += ids.back().count) {
    ids.push_back({IdAt(place), std::min(places.end(), starts_[RangeAt(place) + 1]) - place});
  }
  return ids;
}

uint64_t SampleSet::PlacesBefore(uint64_t id) const {
  const auto range =
      std::partition_point(ranges_.begin(), ranges_.end(), [id](IdRange other) { return other.end() <= id; });
  return starts_[range - ranges_.begin()] + (range == ranges_.end() ? 0 : id - std::min(id, range->first));
}

bool SampleSet::Contains(uint64_t id) const {
  return id < layout_.samples() && PlacesBefore(id + 1) > PlacesBefore(id);
}

std::vector<Segment> SampleSet::Segments(uint64_t shuffle_bytes) const {
  if (size() == layout_.samples()) return layout_.segments();
  const Blocks blocks(layout_.segments(), {0, layout_.samples()}, shuffle_bytes);
  std::vector<Segment> segments;
  for (uint64_t number = 0; number < blocks.count(); ++number) {
    const IdRange block = blocks.Block(number);
    const uint64_t samples = PlacesBefore(block.end()) - PlacesBefore(block.first);
    if (samples > 0) segments.push_back({samples, blocks.Bytes(block), samples});
  }
  return segments;
}

}  // namespace shardfeed::server
