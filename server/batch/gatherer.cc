#include "server/batch/gatherer.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>
#include <tuple>

#include "common/status.h"
#include "server/format/array/array_reader.h"
#include "server/format/array/stored_ranges.h"

namespace shardfeed::server {
namespace {

// Direct reads are shared out in portions of about this much work, where a system call counts as 4 KiB.
constexpr uint64_t kPortion = 512 << 10;
constexpr uint64_t kLeastPortion = 128 << 10;
constexpr uint64_t kCallCost = 4 << 10;
// Parsing a byte of text costs about as much as copying this many.
constexpr uint64_t kParsingCost = 4;

// A shuffled row is in none of the processor's caches, so the start of a later one is asked for while one is copied.
constexpr size_t kRowsAhead = 2;
constexpr uint64_t kBytesAhead = 512;

}  // namespace

Gatherer::Gatherer(const Resources& resources, std::shared_ptr<const ResolvedView> view)
    : resources_(resources),
      view_(std::move(view)),
      tracks_(TracksOf(*view_)),
      started_(std::chrono::steady_clock::now()) {
  SetMeter(nullptr);
}

void Gatherer::SetMeter(const std::shared_ptr<DecodeMeter>& meter) {
  if (meter == meter_ && !loaders_.empty()) return;
  meter_ = meter;
  loaders_.clear();
  for (const Track& track : tracks_) loaders_.push_back(MakeBandLoader(view_, track, resources_.helpers, meter));
}

uint64_t Gatherer::Size(size_t track, std::span<const Piece> pieces) const {
  uint64_t size = 0;
  for (const Piece& piece : pieces) size += piece.rows.count * Bands(tracks_[track], piece.column).row_bytes();
  return size;
}

void Gatherer::Add(size_t track, std::span<const Piece> pieces, std::byte* out) {
  for (const Piece& piece : pieces) {
    const Bands bands(tracks_[track], piece.column);
    const ArrayRef* const array = &tracks_[track].field->columns[piece.column].array;
    if (arrays_.empty() || arrays_.back() != array) arrays_.push_back(array);
    if (bands.access() == Access::kDirect) {
      const uint64_t size = piece.rows.count * bands.row_bytes();
      if (piece.rows.count > 0) {
        AddDirect({track, piece, out, size, piece.rows.first * bands.row_bytes(), Access::kDirect});
      }
      out += size;
      continue;
    }
    for (uint64_t row = piece.rows.first; row < piece.rows.end();) {
      const uint64_t band = row / bands.height();
      const uint64_t count = std::min(piece.rows.end(), bands.Rows(band).end()) - row;
      cached_.push_back({track,
                         {piece.column, {row, count}},
                         out,
                         count * bands.row_bytes(),
                         (row - band * bands.height()) * bands.row_bytes(),
                         bands.access()});
      keys_.push_back(bands.Key(band));
      row += count;
      out += cached_.back().size;
    }
  }
}

// A long read is cut up, so that all cores have a part in it to the end.
void Gatherer::AddDirect(Read read) {
  read.is_part = read.size > 2 * kPortion && view_->dataset().prefetch_room() == 0 &&
                 IsFlat(ArrayOf(read).encoding(), tracks_[read.track].view->projection);
  while (read.is_part && read.size > kPortion) {
    direct_.emplace_back(read).size = kPortion;
    read.out += kPortion;
    read.offset += kPortion;
    read.size -= kPortion;
  }
  direct_.push_back(read);
}

absl::Status Gatherer::Run() {
  absl::Status status = CheckFiles();
  if (status.ok()) status = RunTasks();
  arrays_.clear();
  direct_.clear();
  cached_.clear();
  keys_.clear();
  return status;
}

// Reads check the file that they have open. This also notices a change behind cached bands, or a file replaced.
absl::Status Gatherer::CheckFiles() {
  const auto since = std::max(started_, std::chrono::steady_clock::now() - std::chrono::seconds(1));
  std::set<const OtherFiles*> others;
  for (const ArrayRef* array : arrays_) {
    SF_RETURN_IF_ERROR(array->file->source->CheckUnchanged(since));
    if (array->others == nullptr || !others.insert(array->others).second) continue;
    for (const auto& [name, other] : array->others->by_name) SF_RETURN_IF_ERROR(other.source->CheckUnchanged(since));
  }
  return absl::OkStatus();
}

void Gatherer::NoteMisses() {
  const uint64_t missed = view_->dataset().resources().network.bytes_missed;
  expects_misses_ = std::exchange(bytes_missed_, missed) != missed;
}

// So that the reads wait for one round trip together, and not for one each. Looking costs as much as reading from the
// disk cache, so it is left out while the prefetcher keeps ahead.
Tickets Gatherer::FetchAtOnce() const {
  if (!expects_misses_ || view_->dataset().prefetch_room() == 0) return {};
  RangeSet ranges;
  for (const Read& read : cached_) AddPieceRanges(tracks_[read.track], read.piece, ranges);
  for (const Read& read : direct_) {
    WishRows(ArrayOf(read), tracks_[read.track].view->projection, read.piece.rows, ranges);
  }
  return ranges.SendNow();
}

// Clears `out` in the reads that it has done.
void Gatherer::CopyReady() {
  resources_.cache.UseReady(keys_, [this](std::span<const std::byte* const> bands) {
    for (size_t i = 0; i < bands.size(); ++i) {
      if (const size_t later = i + kRowsAhead; later < bands.size() && bands[later] != nullptr) {
        for (uint64_t at = 0; at < std::min(cached_[later].size, kBytesAhead); at += Buffer::kAlignment) {
          __builtin_prefetch(bands[later] + cached_[later].offset + at);
        }
      }
      Read& read = cached_[i];
      if (bands[i] != nullptr) std::memcpy(std::exchange(read.out, nullptr), bands[i] + read.offset, read.size);
    }
  });
}

absl::Status Gatherer::RunTasks() {
  if (!cached_.empty()) CopyReady();
  std::erase_if(cached_, [this](const Read& read) {
    if (read.out != nullptr && read.access == Access::kCachedIfRoom) direct_.push_back(read);
    return read.out == nullptr || read.access == Access::kCachedIfRoom;
  });

  // By file and place, so that the reads of one band, and neighbours on disk, come together.
  const auto place = [this](const Read& read) {
    const ArrayRef& array = ArrayOf(read);
    // The columns of a text file's row are parsed together.
    if (array.text_rule != nullptr) {
      return std::tuple(array.file, uint64_t{0}, size_t{0}, size_t{0}, read.piece.rows.first, uint64_t{0});
    }
    return std::tuple(array.file, array.array->address, read.track, read.piece.column, read.piece.rows.first,
                      read.offset);
  };
  const auto in_stored_order = [&](const Read& a, const Read& b) { return place(a) < place(b); };
  std::sort(cached_.begin(), cached_.end(), in_stored_order);
  std::sort(direct_.begin(), direct_.end(), in_stored_order);

  const Tickets tickets = FetchAtOnce();

  std::vector<std::span<const Read>> tasks;
  const auto band_start = [](const Read& read) {
    return std::tuple(read.track, read.piece.column,
                      read.piece.rows.first - read.offset / (read.size / read.piece.rows.count));
  };
  for (size_t first = 0, end = 0; first < cached_.size(); first = end) {
    while (end < cached_.size() && band_start(cached_[end]) == band_start(cached_[first])) ++end;
    tasks.emplace_back(&cached_[first], end - first);
  }
  // Read-ahead goes through these from the front. Following it would mean waiting for each unit in turn.
  std::reverse(tasks.begin(), tasks.end());
  const size_t band_tasks = tasks.size();
  ShareOutDirect(tasks);
  return resources_.threads.ForEach(
      tasks.size(), [&](size_t i) { return i < band_tasks ? ReadFromBand(tasks[i]) : ReadDirectly(tasks[i]); });
}

// The portions shrink towards the end, so that no thread waits long for another's last.
void Gatherer::ShareOutDirect(std::vector<std::span<const Read>>& tasks) const {
  std::vector<uint64_t> costs;
  costs.reserve(direct_.size());
  for (const Read& read : direct_) {
    const ArrayRef& array = ArrayOf(read);
    costs.push_back(kCallCost + (array.text_rule == nullptr
                                     ? read.size
                                     : kParsingCost * TextBytesOf(*array.file, read.piece.rows).size));
  }
  uint64_t left = std::accumulate(costs.begin(), costs.end(), uint64_t{0});
  const uint64_t least = left > kPortion ? kLeastPortion : kPortion;
  for (size_t first = 0, end = 0; first < direct_.size(); first = end) {
    const uint64_t portion = std::clamp(left / 4, least, kPortion);
    uint64_t work = 0;
    while (end < direct_.size() && work < portion) work += costs[end++];
    left -= work;
    tasks.emplace_back(&direct_[first], end - first);
  }
}

absl::Status Gatherer::ReadDirectly(std::span<const Read> reads) {
  ArrayReader reader(resources_.helpers);
  for (const Read& read : reads) {
    SF_RETURN_IF_ERROR(
        read.is_part ? reader.QueueBytes(ArrayOf(read), read.offset, {read.out, read.size})
                     : reader.Queue(ArrayOf(read), tracks_[read.track].view->projection, read.piece.rows, read.out));
  }
  SF_RETURN_IF_ERROR(reader.Flush());
  std::lock_guard lock(arena_mutex_);
  arena_.splice(arena_.end(), reader.TakeArena());
  return absl::OkStatus();
}

absl::Status Gatherer::ReadFromBand(std::span<const Read> reads) {
  const Read& first = reads.front();
  const Bands bands(tracks_[first.track], first.piece.column);
  return resources_.cache.Use(bands.UnitOf(first.piece.rows.first / bands.height()), *loaders_[first.track],
                              [&](const std::byte* band) {
                                for (const Read& read : reads) {
                                  std::memcpy(read.out, band + read.offset, read.size);
                                }
                              });
}

}  // namespace shardfeed::server
