#include "server/dataset/subset/id_set.h"

#include <algorithm>
#include <bit>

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
  set.hash_ = StableHash().AddBytes(std::as_bytes(set.ranges_.items())).value();
  return set;
}

IdSet IdSet::OfBitmap(Table<uint64_t> words, CacheFolder& folder) {
  TableWriter<uint64_t> starts(folder);
  uint64_t size = 0;
  for (size_t i = 0; i < words.size(); size += std::popcount(words[i++])) {
    if (i % kWordsInRange == 0) starts.Add(size);
  }
  starts.Add(size);
  IdSet set;
  set.words_ = std::move(words);
  set.starts_ = starts.Finish();
  set.hash_ = StableHash().AddNumbers(set.words_.items()).value();
  return set;
}

size_t IdSet::RangeAt(uint64_t place) const {
  return std::upper_bound(starts_.begin(), starts_.end(), place) - starts_.begin() - 1;
}

uint64_t IdSet::IdAt(uint64_t place) const {
  const size_t range = RangeAt(place);
  uint64_t passed = place - starts_[range];
  if (words_.empty()) return ranges_[range].first + passed;
  size_t word = range * kWordsInRange;
  for (uint64_t count = 0; passed >= (count = std::popcount(words_[word])); ++word) passed -= count;
  uint64_t bits = words_[word];
  for (; passed > 0; --passed) bits &= bits - 1;
  return 64 * word + std::countr_zero(bits);
}

std::vector<IdRange> IdSet::IdsAt(IdRange places) const {
  std::vector<IdRange> ids;
  if (!words_.empty() && places.count > 0) {
    const uint64_t first = IdAt(places.first);
    size_t word = first / 64;
    uint64_t bits = words_[word] >> first % 64 << first % 64;
    for (uint64_t left = places.count; left > 0; --left, bits &= bits - 1) {
      while (bits == 0) bits = words_[++word];
      const uint64_t id = 64 * word + std::countr_zero(bits);
      ids.empty() || ids.back().end() != id ? ids.push_back({id, 1}) : void(++ids.back().count);
    }
    return ids;
  }
  for (uint64_t place = places.first; place < places.end(); place += ids.back().count) {
    ids.push_back({IdAt(place), std::min(places.end(), starts_[RangeAt(place) + 1]) - place});
  }
  return ids;
}

uint64_t IdSet::PlacesBefore(uint64_t id) const {
  if (const size_t word = id / 64; !words_.empty()) {
    if (word >= words_.size()) return size();
    uint64_t places = starts_[word / kWordsInRange] + std::popcount(words_[word] & ((uint64_t{1} << id % 64) - 1));
    for (size_t i = word - word % kWordsInRange; i < word; ++i) places += std::popcount(words_[i]);
    return places;
  }
  const auto range =
      std::partition_point(ranges_.begin(), ranges_.end(), [id](IdRange other) { return other.end() <= id; });
  return starts_[range - ranges_.begin()] + (range == ranges_.end() ? 0 : id - std::min(id, range->first));
}

}  // namespace shardfeed::server
