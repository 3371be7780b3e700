#include "server/stream/warming.h"

#include <deque>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/batch/units.h"
#include "server/stream/request.h"

namespace shardfeed::server {
namespace {

struct Part {
  const ByteSource* source;
  ByteSpan bytes;
};

void AddColumn(const Track& track, size_t place, RangeSet& ranges, std::set<const ByteSource*>& copies) {
  const Column& column = track.field->columns[place];
  const Shard& file = *column.file;
  if (file.expanded_copy() != nullptr) {
    copies.insert(file.expanded_copy());
    return;
  }
  AddPieceRanges(track, {place, {0, TrackUnits(track, place).rows}}, ranges);
  // Only reading them would tell where these values lie.
  if ((column.member->is_variable() && !column.type().holds_views && column.others == nullptr) ||
      !file.SummarizeStorage(*column.array).slow_because.empty()) {
    ranges.Add(*file.source(), {0, file.source()->size()});
  }
  for (const auto& [name, other] :
       column.others == nullptr ? decltype(OtherFiles::by_name)() : column.others->by_name) {
    if (other.holds_elements && other.source->is_deferred_copy()) copies.insert(other.source.get());
    if (other.holds_elements && column.member->is_variable()) ranges.Add(*other.source, {0, other.source->size()});
  }
}

// Copies come whole, and the rest by the cell.
std::vector<Part> PartsOf(const Selection& selection) {
  RangeSet ranges;
  std::set<const ByteSource*> copies;
  for (const Selection::Source& source : selection.sources) {
    for (const Track& track : TracksOf(*source.view)) {
      for (size_t place = 0; place < track.field->columns.size(); ++place) {
        if (track.field->RowCount(place) > 0) AddColumn(track, place, ranges, copies);
      }
    }
  }
  std::vector<Part> parts;
  for (const auto& [source, spans] : ranges.Merged()) {
    for (const ByteSpan& span : spans) {
      for (uint64_t at = span.offset, end = 0; at < span.end(); at = end) {
        end = std::min(span.end(), RoundUp(at + 1, DiskCache::kCell));
        parts.push_back({source, {at, end - at}});
      }
    }
  }
  for (const ByteSource* copy : copies) {
    if (copy->size() > 0) parts.push_back({copy, {0, copy->size()}});
  }
  return parts;
}

}  // namespace

absl::Status Warm(const Selection& selection, absl::FunctionRef<bool(uint64_t, uint64_t)> report) {
  constexpr uint64_t kBytesAhead = 128 << 20;
  constexpr size_t kPartsAhead = 256;
  constexpr std::chrono::seconds kAfterStreams(10);
  const std::vector<Part> parts = PartsOf(selection);
  uint64_t total = 0;
  for (const Part& part : parts) total += part.bytes.size;
  if (const uint64_t limit = selection.lead().dataset().resources().disk.limit(); total > limit) {
    return ResourceExhausted("its fields take ", FormatSize(total), " but the disk cache holds ", FormatSize(limit),
                             "; name fewer with --fields, or raise the daemon's --cache-size");
  }
  std::deque<Tickets> ahead;
  uint64_t done = 0;
  uint64_t asked = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!report(done, total)) return ClientLeft();
    while (i + ahead.size() < parts.size() && ahead.size() < kPartsAhead && asked - done < kBytesAhead) {
      const auto& [source, bytes] = parts[i + ahead.size()];
      Tickets& tickets = ahead.emplace_back();
      source->Prefetch(bytes, std::chrono::steady_clock::now() + kAfterStreams, tickets);
      SF_ASSIGN_OR_RETURN(tickets.emplace_back(), source->Keep());
      asked += bytes.size;
    }
    // Reading the end of a copy waits for all of it.
    const auto& [source, bytes] = parts[i];
    const uint64_t size = std::min(bytes.size, DiskCache::kCell);
    SF_RETURN_IF_ERROR(source->Await({bytes.end() - size, size}));
    ahead.pop_front();
    done += bytes.size;
    if (selection.lead().dataset().resources().disk.is_failing()) {
      return ResourceExhausted(
          "the disk cache can't be written; see the daemon's log, and set --cache-dir to a folder with room");
    }
  }
  return report(total, total) ? absl::OkStatus() : ClientLeft();
}

}  // namespace shardfeed::server
