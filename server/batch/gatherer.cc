#include "server/batch/gatherer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>

#include "common/status.h"
#include "server/base/damage.h"

namespace shardfeed::server {
namespace {

// Direct reads are shared out in portions of about this much work, where a system call counts as 4 KiB.
constexpr uint64_t kPortion = 512 << 10;
constexpr uint64_t kLeastPortion = 128 << 10;
constexpr uint64_t kCallCost = 4 << 10;

// A shuffled row is in none of the processor's caches, so the start of a later one is asked for while one is copied.
// Its page is asked for sooner still.
constexpr size_t kRowsAhead = 4;
constexpr size_t kPagesAhead = 16;
constexpr size_t kBytesAhead = 512;

}  // namespace

Gatherer::Gatherer(const Resources& resources, std::shared_ptr<const ResolvedView> view)
    : resources_(resources.For(view->dataset())),
      view_(std::move(view)),
      tracks_(TracksOf(*view_)),
      started_(std::chrono::steady_clock::now()) {
  for (size_t t = 0; t < tracks_.size(); ++t) {
    if (t == 0 || tracks_[t].view != tracks_[t - 1].view) first_tracks_.push_back(t);
  }
  SetMeter(nullptr);
}

void Gatherer::SetMeter(const std::shared_ptr<DecodeMeter>& meter) {
  if (meter == meter_ && !loaders_.empty()) return;
  meter_ = meter;
  loaders_.clear();
  for (const Track& track : tracks_) loaders_.push_back(MakeUnitLoader(view_, track, meter));
}

uint64_t Gatherer::Size(size_t track, std::span<const Piece> pieces) const {
  uint64_t size = 0;
  for (const Piece& piece : pieces) {
    const Column& column = tracks_[track].field->columns[piece.column];
    size += piece.rows.count * tracks_[track].view->projection.RowElements(column.shape()) * column.type().element_size;
  }
  return size;
}

void Gatherer::Add(size_t track, std::span<const Piece> pieces, std::byte* out) {
  std::array<std::optional<TrackUnits>, 16> known;  // Many of a batch's rows are of the same column.
  for (const Piece& piece : pieces) {
    std::optional<TrackUnits>& cut = known[piece.column % known.size()];
    if (!cut || cut->column() != piece.column) {
      cut.emplace(tracks_[track], piece.column);
      columns_.push_back(&tracks_[track].field->columns[piece.column]);
    }
    const TrackUnits& units = *cut;
    const uint64_t row_bytes = units.row_bytes();
    if (units.access == Access::kDirect) {
      const uint64_t size = piece.rows.count * row_bytes;
      if (size > 0) AddDirect({track, piece, out, size, piece.rows.first * row_bytes, Access::kDirect});
      out += size;
      continue;
    }
    for (uint64_t row = piece.rows.first; row < piece.rows.end();) {
      const uint64_t number = units.NumberOf(row);
      const server::Run unit = units.Rows(number);
      const uint64_t count = std::min(piece.rows.end(), unit.end()) - row;
      const Read read{track,       {piece.column, {row, count}}, out, count * row_bytes, (row - unit.first) * row_bytes,
                      units.access};
      cached_.push_back({read, number, row - unit.first});
      keys_.push_back(units.Key(number));
      row += count;
      out += count * row_bytes;
    }
  }
}

// A long read is cut up, so that all cores have a part in it to the end.
void Gatherer::AddDirect(const Read& whole) {
  const Column& column = ColumnOf(whole);
  FileRead read{whole, false, column.file,
                column.file->PlanRead(column, tracks_[whole.track].view->projection, whole.piece.rows)};
  read.is_part = read.size > 2 * kPortion && read.plan.is_flat && read.access == Access::kDirect &&
                 view_->dataset().prefetch_room() == 0;
  while (read.is_part && read.size > kPortion) {
    FileRead& part = direct_.emplace_back(read);
    part.size = part.plan.cost = kPortion;
    read.out += kPortion;
    read.offset += kPortion;
    read.plan.cost = read.size -= kPortion;
  }
  direct_.push_back(read);
}

absl::Status Gatherer::Run(BatchRoom& room) {
  absl::Status status = CheckFiles();
  if (status.ok()) status = RunTasks(room);
  if (!status.ok()) arena_ = {};
  columns_.clear();
  direct_.clear();
  cached_.clear();
  keys_.clear();
  return status;
}

// Reads check the file that they have open. This also notices a change behind cached units, or a file replaced.
absl::Status Gatherer::CheckFiles() {
  const auto since = std::max(started_, std::chrono::steady_clock::now() - std::chrono::seconds(1));
  std::set<const OtherFiles*> others;
  for (const Column* column : columns_) {
    SF_RETURN_IF_ERROR(column->file->source()->CheckUnchanged(since));
    if (column->others == nullptr || !others.insert(column->others).second) continue;
    for (const auto& [name, other] : column->others->by_name) SF_RETURN_IF_ERROR(other.source->CheckUnchanged(since));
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
    ColumnOf(read).file->AddRanges(ColumnOf(read), tracks_[read.track].view->projection, read.piece.rows, ranges);
  }
  return ranges.SendNow();
}

// Views are given copies of their bytes, so that no batch keeps a unit in memory.
absl::Status Gatherer::Copy(const CachedRead& read, const Values& unit, BatchRoom& room, Arena& arena) const {
  for (uint64_t i = 0; i < read.piece.rows.count && !unit.missing.empty(); ++i) {
    if (unit.missing[read.row_in_unit + i]) return NoValueIn(ColumnOf(read), read.piece.rows.first + i);
  }
  std::memcpy(read.out, unit.elements.data() + read.offset, read.size);
  if (!tracks_[read.track].field->values_are_cached) return absl::OkStatus();
  for (std::byte* place = read.out; place < read.out + read.size; place += kViewSize) {
    const absl::string_view value = ViewAt(place);
    SF_RETURN_IF_ERROR(room.Charge(value.size()));
    PutView(arena.Copy(value), place);
  }
  return absl::OkStatus();
}

// Clears `out` in the reads that it has done.
absl::Status Gatherer::CopyReady(BatchRoom& room) {
  absl::Status status;
  resources_.cache.UseReady(keys_, [&](std::span<const Values* const> units) {
    const auto row = [&](size_t i) {
      const bool is_ready = i < units.size() && units[i] != nullptr;
      return is_ready ? units[i]->elements.span().subspan(cached_[i].offset, cached_[i].size) : std::span<std::byte>();
    };
    for (size_t i = 0; i < units.size() && status.ok(); ++i) {
      __builtin_prefetch(row(i + kPagesAhead).data());
      const std::span<const std::byte> later = row(i + kRowsAhead);
      for (size_t at = 0; at < std::min(later.size(), kBytesAhead); at += Buffer::kAlignment) {
        __builtin_prefetch(&later[at]);
      }
      if (units[i] == nullptr) continue;
      status = Copy(cached_[i], *units[i], room, arena_);
      cached_[i].out = nullptr;
    }
  });
  return status;
}

absl::Status Gatherer::RunTasks(BatchRoom& room) {
  if (!cached_.empty()) SF_RETURN_IF_ERROR(CopyReady(room));
  std::erase_if(cached_, [this](const Read& read) {
    if (read.out != nullptr && read.access == Access::kCachedIfRoom) AddDirect(read);
    return read.out == nullptr || read.access == Access::kCachedIfRoom;
  });

  // So that the reads of one unit, and neighbours on disk, come together.
  const auto unit_of = [](const CachedRead& read) { return std::tuple(read.piece.column, read.track, read.unit); };
  const auto place = [](const FileRead& read) {
    if (!read.plan.place) return std::tuple(uint64_t{0}, size_t{0}, size_t{0}, read.piece.rows.first, uint64_t{0});
    return std::tuple(*read.plan.place, read.track, read.piece.column, read.piece.rows.first, read.offset);
  };
  std::sort(cached_.begin(), cached_.end(), [&](const CachedRead& a, const CachedRead& b) {
    return std::pair(ColumnOf(a).files_identity(), unit_of(a)) < std::pair(ColumnOf(b).files_identity(), unit_of(b));
  });
  std::sort(direct_.begin(), direct_.end(), [&](const FileRead& a, const FileRead& b) {
    return a.file != b.file ? std::less()(a.file, b.file) : place(a) < place(b);
  });

  const Tickets tickets = FetchAtOnce();

  std::vector<std::span<const CachedRead>> tasks;
  for (size_t first = 0, end = 0; first < cached_.size(); first = end) {
    while (end < cached_.size() && unit_of(cached_[end]) == unit_of(cached_[first])) ++end;
    tasks.emplace_back(&cached_[first], end - first);
  }
  // Read-ahead goes through these from the front. Following it would mean waiting for each unit in turn.
  std::reverse(tasks.begin(), tasks.end());
  const std::vector<std::span<const FileRead>> portions = ShareOutDirect();
  return resources_.threads.ForEach(tasks.size() + portions.size(), [&](size_t i) {
    return i < tasks.size() ? ReadFromUnit(tasks[i], room) : ReadDirectly(portions[i - tasks.size()], room);
  });
}

// The portions shrink towards the end, so that no thread waits long for another's last.
std::vector<std::span<const Gatherer::FileRead>> Gatherer::ShareOutDirect() const {
  std::vector<std::span<const FileRead>> portions;
  uint64_t left = 0;
  for (const FileRead& read : direct_) left += kCallCost + read.plan.cost;

  const uint64_t least = left > kPortion ? kLeastPortion : kPortion;
  for (size_t first = 0, end = 0; first < direct_.size(); first = end) {
    const uint64_t portion = std::clamp(left / 4, least, kPortion);
    uint64_t work = 0;
    while (end < direct_.size() && work < portion) work += kCallCost + direct_[end++].plan.cost;
    left -= work;
    portions.emplace_back(&direct_[first], end - first);
  }
  return portions;
}

absl::Status Gatherer::ReadDirectly(std::span<const FileRead> reads, BatchRoom& room) {
  while (!reads.empty()) {
    const Shard& file = *reads[0].file;
    const std::unique_ptr<RowReader> reader = file.NewReader();
    for (; !reads.empty() && &reads[0].file->format() == &file.format(); reads = reads.subspan(1)) {
      const FileRead& read = reads[0];
      SF_RETURN_IF_ERROR(read.is_part ? reader->QueueBytes(ColumnOf(read), read.offset, {read.out, read.size})
                                      : reader->Queue(ColumnOf(read), tracks_[read.track].view->projection,
                                                      read.piece.rows, read.out));
    }
    SF_RETURN_IF_ERROR(reader->Flush());
    Arena arena = reader->TakeArena();
    SF_RETURN_IF_ERROR(room.Charge(arena.bytes()));
    Keep(std::move(arena));
  }
  return absl::OkStatus();
}

absl::Status Gatherer::UseUnit(const Unit& unit, const UnitLoader& loader, absl::FunctionRef<void(const Values&)> use) {
  constexpr size_t kMostRemembered = 256;
  std::unique_lock lock(damage_mutex_);
  if (const auto known = damaged_.find(unit.key); known != damaged_.end() && known->second.second) {
    return known->second.first;
  }
  lock.unlock();
  absl::Status status = resources_.cache.Use(unit, loader, use);
  if (!IsLastingDamage(status)) return status;
  lock.lock();
  if (damaged_.size() >= kMostRemembered) damaged_.clear();
  const bool is_again = damaged_.contains(unit.key);
  damaged_[unit.key] = {status, is_again};
  return status;
}

absl::Status Gatherer::ReadFromUnit(std::span<const CachedRead> reads, BatchRoom& room) {
  const CachedRead& first = reads.front();
  const Unit unit = TrackUnits(tracks_[first.track], first.piece.column).UnitOf(first.unit);
  Arena arena;
  absl::Status status;
  SF_RETURN_IF_ERROR(UseUnit(unit, *loaders_[first.track], [&](const Values& values) {
    for (size_t i = 0; i < reads.size() && status.ok(); ++i) status = Copy(reads[i], values, room, arena);
  }));
  Keep(std::move(arena));
  return status;
}

void Gatherer::Keep(Arena arena) {
  if (arena.bytes() == 0) return;
  std::lock_guard lock(arena_mutex_);
  arena_.Take(std::move(arena));
}

}  // namespace shardfeed::server
