#include "server/plan/draws.h"

#include <algorithm>
#include <array>

#include "common/arithmetic.h"
#include "server/base/hash.h"
#include "server/plan/block_line.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {
namespace {

// Beyond one for each block, there are at most this many parts, or as many again.
constexpr uint64_t kFurtherParts = 1 << 14;

uint64_t Below(uint64_t bound, uint64_t random) { return static_cast<uint64_t>(__uint128_t{bound} * random >> 64); }

bool IsSplit(const OrderSpec& spec, const Blocks& stored) {
  return spec.settings.has_pools() && stored.total_bytes() > spec.settings.shuffle_bytes;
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
      offset_(Below(weights_->total(), key_)) {
  if (!spec.settings.has_pools()) {
    parts_.push_back({0, {0, count_}, 0, 1, weights_->places, stored.total_bytes()});
    return;
  }
  const uint64_t least = DivideRoundingUp(count_, std::max(stored.count(), kFurtherParts));
  for (uint64_t number = 0, start = 0; number < stored.count(); ++number) {
    const IdRange places = stored.Block(number);
    const IdRange draws{start, DrawsBefore(places.end() - weights_->places.first) - start};
    const uint64_t size = std::max(places.count, least);
    const uint64_t parts = IsSplit(spec, stored) ? std::max<uint64_t>(1, (draws.count + size / 2) / size) : 1;
    for (uint64_t offset = 0; offset < std::min(parts, draws.count); ++offset) {
      parts_.push_back({start, draws, offset, parts, places, stored.Bytes(places)});
      start += DivideRoundingUp(draws.count - offset, parts);
    }
  }
}

uint64_t Draws::MostParts(const OrderSpec& spec, const Blocks& stored) {
  if (!spec.settings.has_pools()) return 1;
  return std::min(spec.range.count,
                  stored.count() + (IsSplit(spec, stored) ? std::max(stored.count(), kFurtherParts) : 0));
}

Blocks Draws::blocks(uint64_t shuffle_bytes) const {
  std::vector<Segment> segments;
  segments.reserve(parts_.size());
  for (const Part& part : parts_) {
    const uint64_t draws = DivideRoundingUp(part.draws.count - part.offset, part.stride);
    segments.push_back({draws, part.bytes, draws});
  }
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

const Draws::Part& Draws::PartOf(uint64_t draw) const {
  return *std::prev(
      std::partition_point(parts_.begin(), parts_.end(), [draw](const Part& part) { return part.start <= draw; }));
}

void Draws::ToPlaces(std::span<uint64_t> draws) const {
  for (size_t i = 0; i < draws.size(); i += kAtOnce) {
    SearchTogether(draws.subspan(i, std::min(kAtOnce, draws.size() - i)));
  }
}

// The time goes in waiting for the tables' memory. So each stage is done for all draws, whose waits then overlap.
void Draws::SearchTogether(std::span<uint64_t> draws) const {
  struct Search {
    uint64_t stored;  // The draw's number in stored order.
    uint64_t first_group, last_group;
    uint64_t place, end;  // Among the weights.
    uint64_t needed;      // Its sample is the first whose weight takes the sum up to this.
  };
  const Weights& weights = *weights_;
  std::array<Search, kAtOnce> room{};
  const std::span searches = std::span(room).first(draws.size());
  for (size_t i = 0; i < draws.size(); ++i) {
    const Part& part = PartOf(draws[i]);
    const uint64_t in_block = part.offset + (draws[i] - part.start) * part.stride;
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
  for (size_t i = 0; i < draws.size(); ++i) draws[i] = weights.places.first + searches[i].place;
}

}  // namespace shardfeed::server
