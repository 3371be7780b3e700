#include "server/stream/source/expanded_files.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {

ExpandedFiles::ExpandedFiles(std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
                             const Schedule& schedule)
    : view_(std::move(view)),
      order_(std::move(order)),
      shuffle_(order_->spec().settings.shuffle),
      lanes_(schedule.Lanes()),
      start_{schedule[0].epoch, std::min(schedule[0].first_position, order_->spec().range.count - 1)},
      end_(schedule[schedule.batches() - 1].after) {}

absl::Status ExpandedFiles::Begin() {
  const DiskCache& disk = view_->dataset().resources().disk;
  if (const uint64_t bytes = MostBytes(); bytes > disk.limit() && shuffle_ != Shuffle::kNone) {
    return ResourceExhausted("its compressed files need ", FormatSize(bytes),
                             " of the cache folder at once, and there is no room: ", disk.Full().message(), "; ",
                             shuffle_ != Shuffle::kShard ? "use --shuffle shard, which expands a few at a time, or "
                             : order_->spec().settings.shuffle_files > 1 ? "lower --shuffle-files, or "
                                                                         : "",
                             "raise --cache-size");
  }
  return Keep(start_, 1);
}

// With the shard shuffle, two groups of the largest files in each lane.
uint64_t ExpandedFiles::MostBytes() const {
  std::vector<uint64_t> sizes;
  for (const ByteSource* copy : CopiesAt(order_->places())) sizes.push_back(copy->size());
  if (shuffle_ == Shuffle::kShard) {
    const uint64_t side_by_side = DivideRoundingUp(sizes.size(), order_->file_places().size() - 1);
    const uint64_t files = SaturatingMultiply(2 * lanes_.size() * side_by_side, order_->spec().settings.shuffle_files);
    std::ranges::sort(sizes, std::greater());
    sizes.resize(std::min<uint64_t>(sizes.size(), files));
  }
  return std::reduce(sizes.begin(), sizes.end());
}

std::vector<const ByteSource*> ExpandedFiles::CopiesAt(IdRange places) const {
  const SampleSet& samples = order_->samples();
  const uint64_t first = samples.IdAt(places.first);
  std::vector<const ByteSource*> copies;
  std::set<const ByteSource*> seen = {nullptr};
  for (const Track& track : TracksOf(*view_)) {
    std::vector<Piece> pieces;
    samples.layout().Cover(*track.field, track.view->window, {first, samples.IdAt(places.end() - 1) + 1 - first},
                           pieces);
    for (const Piece& piece : pieces) {
      const ByteSource* copy = track.field->columns[piece.column].file->expanded_copy();
      if (seen.insert(copy).second) copies.push_back(copy);
    }
  }
  return copies;
}

std::vector<const ByteSource*> ExpandedFiles::CopiesOf(const Group& group) const {
  if (group.epoch == nullptr) return CopiesAt(order_->places());
  const std::vector<uint64_t>& starts = order_->file_places();
  std::vector<const ByteSource*> copies;
  for (const size_t file :
       shuffle_ == Shuffle::kShard ? group.epoch->order.FilesOf(group.number) : std::vector{group.number}) {
    std::ranges::copy(CopiesAt({starts[file], starts[file + 1] - starts[file]}), std::back_inserter(copies));
  }
  return copies;
}

std::vector<ExpandedFiles::Group> ExpandedFiles::GroupsFor(Cursor first, uint64_t count) const {
  if (shuffle_ == Shuffle::kBlock || shuffle_ == Shuffle::kGlobal) return {{nullptr, 0, false}};
  const OrderSpec& spec = order_->spec();
  const uint64_t samples = spec.range.count;
  const uint64_t lanes = spec.settings.lanes;
  const uint64_t end = first.position + std::min(count, samples);  // Counted on into the next pass, as `at` is.
  std::vector<Group> groups;
  for (const uint64_t lane : lanes_) {
    uint64_t at = first.position + (lane + lanes - first.position % lanes) % lanes;
    for (bool is_first = true, is_next = false; !is_next; is_first = false) {
      if (at % samples < lanes) at = at / samples * samples + lane;
      const Cursor cursor{first.epoch + at / samples, at % samples};
      is_next = at >= end && !is_first;
      if (at >= end && cursor >= end_) break;
      std::shared_ptr<const Epoch> epoch = order_->GetEpoch(cursor.epoch);
      EpochOrder::Group group{};
      if (shuffle_ == Shuffle::kShard) {
        group = epoch->order.GroupAt(cursor.position);
      } else {
        const auto next = std::ranges::upper_bound(epoch->file_starts, spec.range.first + cursor.position);
        group = {static_cast<size_t>(next - epoch->file_starts.begin() - 1), *next - spec.range.first - 1};
      }
      groups.push_back({std::move(epoch), group.number, is_next});
      at += group.last_position + lanes - cursor.position;
    }
  }
  std::ranges::stable_sort(groups, {}, &Group::is_next);
  return groups;
}

absl::Status ExpandedFiles::Keep(Cursor first, uint64_t count) {
  std::vector<Group> groups = GroupsFor(first, count);
  if (groups == groups_) return absl::OkStatus();
  groups_ = std::move(groups);
  std::vector<std::pair<const ByteSource*, bool>> wanted;
  decltype(kept_) still_wanted;
  for (const Group& group : groups_) {
    for (const ByteSource* copy : CopiesOf(group)) {
      wanted.emplace_back(copy, group.is_next);
      still_wanted.insert(kept_.extract(copy));
    }
  }
  kept_ = std::move(still_wanted);  // The others make room first.
  for (const auto& [copy, is_next] : wanted) {
    absl::StatusOr<std::shared_ptr<const void>> ticket = copy->Keep();
    if (!ticket.ok()) return is_next ? absl::OkStatus() : ticket.status();
    kept_[copy] = *std::move(ticket);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
