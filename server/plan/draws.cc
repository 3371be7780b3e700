#include "server/plan/draws.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "server/base/hash.h"
#include "server/plan/block_line.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {
namespace {

// Beyond one for each block, there are at most this many parts, or as many again.
constexpr uint64_t kFurtherParts = 1 << 14;

constexpr uint64_t kPartBytes = 192;

// A search takes as long as listing this many samples.
constexpr uint64_t kListedForSearch = 64;
// Samples of shorter blocks are so large that searching for them costs nothing to speak of.
constexpr uint64_t kShortestListed = 256;
constexpr uint64_t kLargestList = 1 << 28;

uint64_t Below(uint64_t bound, uint64_t random) { return static_cast<uint64_t>(__uint128_t{bound} * random >> 64); }

bool IsSplit(const OrderSpec& spec, const Blocks& stored) {
  return spec.settings.has_pools() && stored.total_bytes() > spec.settings.shuffle_bytes;
}

// For the lists of a pool and a half. Each part is in one pool, so older lists are seldom wanted again.
uint64_t ListRoom(const Weights& weights, const OrderSpec& spec, const Blocks& stored) {
  if (!spec.settings.has_pools()) return 0;
  const uint64_t samples = weights.places.count;
  const uint64_t all = RisingList::Bytes(std::min(spec.range.count, 2 * samples), samples);
  const uint64_t pool = spec.settings.shuffle_bytes;
  return 3 * (IsSplit(spec, stored) ? MultiplyDivide(all, pool, stored.total_bytes()) : all) / 2;
}

}  // namespace

Weights::Weights(Table<uint64_t> all_sums, uint64_t first_place, CacheFolder& folder)
    : sums(std::move(all_sums)),
      places{first_place, sums.size() - 1},
      hash(StableHash().AddNumbers(sums.items()).value()) {
  TableWriter<uint64_t> groups(folder);
  for (uint64_t i = 0; i < places.count; i += kGroup) groups.Add(sums[i]);
  groups.Add(total());
  group_sums = groups.Finish();
}

Draws::Draws(std::shared_ptr<const Weights> weights, const OrderSpec& spec, const Blocks& stored, uint64_t epoch)
    : weights_(std::move(weights)),
      count_(spec.range.count),
      key_(DeriveKey({spec.seed, epoch, kDrawKey})),
      offset_(Below(weights_->total(), key_)),
      list_room_(ListRoom(*weights_, spec, stored)) {
  if (spec.settings.has_pools()) {
    CutParts(spec, stored);
  } else {
    parts_ = {{{0, count_}, 0, 1, weights_->places, stored.total_bytes()}};
    starts_ = {0};
  }
  listings_ = std::vector<Listing>(parts_.size());
}

void Draws::CutParts(const OrderSpec& spec, const Blocks& stored) {
  const uint64_t least = DivideRoundingUp(count_, std::max(stored.count(), kFurtherParts));
  for (uint64_t number = 0, start = 0; number < stored.count(); ++number) {
    const IdRange places = stored.Block(number);
    const IdRange draws{start, DrawsBefore(places.end() - weights_->places.first) - start};
    const uint64_t size = std::max(places.count, least);
    const uint64_t parts = IsSplit(spec, stored) ? std::max<uint64_t>(1, (draws.count + size / 2) / size) : 1;
    for (uint64_t offset = 0; offset < std::min(parts, draws.count); ++offset) {
      parts_.push_back({draws, offset, parts, places, stored.Bytes(places)});
      starts_.push_back(start);
      start += parts_.back().count();
    }
  }
}

uint64_t Draws::MostParts(const OrderSpec& spec, const Blocks& stored) {
  if (!spec.settings.has_pools()) return 1;
  return std::min(spec.range.count,
                  stored.count() + (IsSplit(spec, stored) ? std::max(stored.count(), kFurtherParts) : 0));
}

uint64_t Draws::MostBytes(const Weights& weights, const OrderSpec& spec, const Blocks& stored) {
  return kPartBytes * MostParts(spec, stored) + ListRoom(weights, spec, stored);
}

Blocks Draws::blocks(uint64_t shuffle_bytes) const {
  std::vector<Segment> segments;
  segments.reserve(parts_.size());
  for (const Part& part : parts_) segments.push_back({part.count(), part.bytes, part.count()});
  return {segments, {0, count_}, shuffle_bytes};
}

// One offset for all would pick the same class throughout, where classes take turns in the files. So each group has its
// own, from among those that give it the right number of draws.
Draws::Group Draws::GroupAt(uint64_t number) const {
  const uint64_t total = weights_->total();
  const Wide first = Wide{weights_->group_sums[number]} * count_ + offset_;
  const auto first_draw = static_cast<uint64_t>(first / total);
  const auto before = static_cast<uint64_t>(first - Wide{first_draw} * total);
  const auto fraction =
      static_cast<uint64_t>(Wide{weights_->group_sums[number + 1] - weights_->group_sums[number]} * count_ % total);
  const uint64_t random = DeriveKey({key_, number});
  const bool has_one_more = before + fraction >= total;
  return {first_draw, has_one_more ? total - fraction + Below(fraction, random) : Below(total - fraction, random)};
}

uint64_t Draws::DrawsBefore(uint64_t place) const {
  if (place == weights_->places.count) return count_;
  const uint64_t number = place / Weights::kGroup;
  const Group group = GroupAt(number);
  const uint64_t in_group = weights_->sums[place] - weights_->group_sums[number];
  return group.first_draw + static_cast<uint64_t>((Wide{in_group} * count_ + group.offset) / weights_->total());
}

std::vector<uint64_t> Draws::FileStarts(std::span<const uint64_t> places) const {
  std::vector<uint64_t> starts;
  for (const uint64_t place : places) starts.push_back(DrawsBefore(place - weights_->places.first));
  return starts;
}

// Without branches, which would be guessed wrong half the time.
size_t Draws::PartOf(uint64_t draw) const {
  size_t part = 0;
  for (size_t left = starts_.size(); left > 1; left -= left / 2) {
    part += left / 2 * static_cast<size_t>(starts_[part + left / 2] <= draw);
  }
  return part;
}

void Draws::ToPlaces(std::span<uint64_t> draws) const {
  std::array<Lookup, kAtOnce> room{};
  for (size_t first = 0; first < draws.size(); first += kAtOnce) {
    const std::span lookups = std::span(room).first(std::min(kAtOnce, draws.size() - first));
    for (size_t i = 0; i < lookups.size(); ++i) lookups[i] = {&draws[first + i], PartOf(draws[first + i])};
    const std::span unlisted = ReadLists(lookups);
    if (unlisted.empty()) continue;
    SearchTogether(unlisted);
    for (const Lookup& lookup : unlisted) CountSearch(lookup.part);
  }
}

// Returns the lookups whose parts have no list.
std::span<Draws::Lookup> Draws::ReadLists(std::span<Lookup> lookups) const {
  std::shared_lock lock(mutex_);
  const auto is_unlisted = [this](const Lookup& each) { return listings_[each.part].places == nullptr; };
  const std::span listed(std::partition(lookups.begin(), lookups.end(), is_unlisted), lookups.end());
  for (const auto& [draw, part] : listed) listings_[part].places->Prefetch(*draw - starts_[part]);
  for (const auto& [draw, part] : listed) {
    *draw = parts_[part].places.first + (*listings_[part].places)[*draw - starts_[part]];
  }
  return lookups.first(lookups.size() - listed.size());
}

void Draws::CountSearch(size_t number) const {
  const Part& part = parts_[number];
  if (part.places.count < kShortestListed || part.list_bytes() > std::min(list_room_, kLargestList)) return;
  if (++listings_[number].searches != 1 + std::max(part.places.count, part.count()) / kListedForSearch) return;
  auto places = std::make_unique<const RisingList>(ListPlaces(part));

  std::lock_guard lock(mutex_);
  for (listed_bytes_ += part.list_bytes(); listed_bytes_ > list_room_; listed_.pop_front()) {
    listed_bytes_ -= parts_[listed_.front()].list_bytes();
    listings_[listed_.front()].places.reset();
    listings_[listed_.front()].searches = 0;
  }
  listed_.push_back(number);
  listings_[number].places = std::move(places);
}

RisingList Draws::ListPlaces(const Part& part) const {
  const Weights& weights = *weights_;
  const uint64_t total = weights.total();
  const uint64_t first = part.places.first - weights.places.first;
  RisingList list(part.count(), part.places.count);
  for (uint64_t place = first, draw = part.draws.first + part.offset; draw < part.draws.end();) {
    const uint64_t number = place / Weights::kGroup;
    const Group group = GroupAt(number);
    Wide point = Wide{draw - group.first_draw + 1} * total;
    for (const uint64_t end = std::min((number + 1) * Weights::kGroup, first + part.places.count); place < end;
         ++place) {
      const Wide reach = Wide{weights.sums[place + 1] - weights.group_sums[number]} * count_ + group.offset;
      for (; point <= reach; draw += part.stride, point += Wide{part.stride} * total) list.Add(place - first);
    }
  }
  return list;
}

// The time goes in waiting for the tables' memory. So each stage is done for all draws, whose waits then overlap.
void Draws::SearchTogether(std::span<const Lookup> lookups) const {
  struct Search {
    uint64_t stored;  // The draw's number in stored order.
    uint64_t first_group, last_group;
    uint64_t place, end;  // Among the weights.
    uint64_t needed;      // Its sample is the first whose weight takes the sum up to this.
  };
  const Weights& weights = *weights_;
  std::array<Search, kAtOnce> room{};
  const std::span searches = std::span(room).first(lookups.size());
  for (size_t i = 0; i < lookups.size(); ++i) {
    const Part& part = parts_[lookups[i].part];
    const uint64_t in_block = part.offset + (*lookups[i].draw - starts_[lookups[i].part]) * part.stride;
    const uint64_t first = part.places.first - weights.places.first;
    const double share = static_cast<double>(in_block) / static_cast<double>(part.draws.count);
    const uint64_t guess = first + static_cast<uint64_t>(share * static_cast<double>(part.places.count));
    searches[i] = {part.draws.first + in_block, first / Weights::kGroup,
                   (first + part.places.count - 1) / Weights::kGroup, guess};
  }
  // In a loop of its own, a lookup's address is translated while the next ones' are.
  for (const Search& search : searches) {
    const uint64_t group = search.place / Weights::kGroup;
    __builtin_prefetch(weights.group_sums.begin() + group - std::min<uint64_t>(group, 4));
    __builtin_prefetch(weights.group_sums.begin() + std::min(group + 4, search.last_group));
  }

  for (Search& search : searches) {
    const Wide point = Wide{search.stored + 1} * weights.total();
    const uint64_t number =
        FirstWhere(search.first_group, search.last_group, search.place / Weights::kGroup,
                   [&](uint64_t each) { return Wide{weights.group_sums[each + 1]} * count_ + offset_ >= point; });
    search.place = number * Weights::kGroup;
    search.end = std::min(search.place + Weights::kGroup, weights.places.count);

    const Group group = GroupAt(number);
    search.needed =
        weights.group_sums[number] +
        static_cast<uint64_t>(
            (Wide{search.stored - group.first_draw + 1} * weights.total() - group.offset + count_ - 1) / count_);
  }

  for (uint64_t step = Weights::kGroup / 2; step > 0; step /= 2) {
    for (Search& search : searches) {
      const uint64_t next = std::min(search.place + step, search.end - 1);
      search.place += (next - search.place) * static_cast<uint64_t>(weights.sums[next] < search.needed);
    }
  }
  for (size_t i = 0; i < lookups.size(); ++i) *lookups[i].draw = weights.places.first + searches[i].place;
}

}  // namespace shardfeed::server
