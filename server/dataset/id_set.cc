#include "server/dataset/id_set.h"

#include <algorithm>

#include "server/base/hash.h"

namespace shardfeed::server {

void IdSet::Writer::Add(IdRange ids) {
  if (ids.count == 0) return;
  if (last_.count > 0 && last_.end() >= ids.first) {
    last_.count = ids.end() - last_.first;
    return;
  }
  EndRange();
  last_ = ids;
}

void IdSet::Writer::EndRange() {
  if (last_.count == 0) return;
  ranges_.Add(last_);
  starts_.Add(size_ += last_.count);
}

IdSet IdSet::Writer::Finish() {
  EndRange();
  IdSet set;
  set.ranges_ = ranges_.Finish();
  set.starts_ = starts_.Finish();
  set.hash_ = StableHash().AddBytes(std::as_bytes(set.ranges())).value();
  return set;
}

size_t IdSet::RangeAt(uint64_t place) const {
  return std::upper_bound(starts_.begin(), starts_.end(), place) - starts_.begin() - 1;
}

uint64_t IdSet::IdAt(uint64_t place) const {
  const size_t range = RangeAt(place);
  return ranges_[range].first + (place - starts_[range]);
}

std::vector<IdRange> IdSet::IdsAt(IdRange places) const {
  std::vector<IdRange> ids;
  for (uint64_t place = places.first; place < places.end(); place += ids.back().count) {
    ids.push_back({IdAt(place), std::min(places.end(), starts_[RangeAt(place) + 1]) - place});
  }
  return ids;
}

uint64_t IdSet::PlacesBefore(uint64_t id) const {
  const auto range =
      std::partition_point(ranges_.begin(), ranges_.end(), [id](IdRange other) { return other.end() <= id; });
  return starts_[range - ranges_.begin()] + (range == ranges_.end() ? 0 : id - std::min(id, range->first));
}

}  // namespace shardfeed::server
