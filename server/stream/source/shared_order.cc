#include "server/stream/source/shared_order.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "server/base/hash.h"
#include "server/base/weak_map.h"

namespace shardfeed::server {
namespace {

// Members of one compound array share their units, so a track goes by its arrays and not by its field.
uint64_t TrackIdentity(const Track& track) {
  const std::vector<Column>& columns = track.field->columns;
  const auto first =
      std::find_if(columns.begin(), columns.end(), [](const Column& column) { return column.member != nullptr; });
  StableHash hash;
  if (first != columns.end()) hash.AddNumber(first->files_identity()).AddNumber(first->number());
  hash.AddNumber(columns.size())
      .AddNumber(static_cast<uint64_t>(track.field->take))
      .AddNumber(track.view->projection.id());
  hash.AddNumber(Projection(0, {track.view->rows_pick}).id());
  return hash.AddNumber(track.view->window.offset.value_or(0)).AddNumber(track.view->window.length.value_or(0)).value();
}

// Joins the pieces from `first` on that touch or overlap.
void MergePieces(size_t first, std::vector<Piece>& pieces) {
  std::sort(pieces.begin() + static_cast<ptrdiff_t>(first), pieces.end(), [](const Piece& a, const Piece& b) {
    return std::pair(a.column, a.rows.first) < std::pair(b.column, b.rows.first);
  });
  size_t end = first;
  for (size_t i = first; i < pieces.size(); ++i) {
    Piece* const last = end > first ? &pieces[end - 1] : nullptr;
    if (last != nullptr && last->column == pieces[i].column && last->rows.end() >= pieces[i].rows.first) {
      last->rows.count = std::max(last->rows.end(), pieces[i].rows.end()) - last->rows.first;
    } else {
      pieces[end++] = pieces[i];
    }
  }
  pieces.resize(end);
}

}  // namespace

SharedOrder::SharedOrder(std::shared_ptr<const ResolvedView> view, const OrderSpec& spec,
                         std::shared_ptr<const Weights> weights)
    : view_(std::move(view)),
      spec_(spec),
      weights_(std::move(weights)),
      blocks_(spec.range.count == 0 ? std::vector<Segment>() : view_->samples().Segments(spec.settings.shuffle_bytes),
              places(), spec.settings.shuffle_bytes),
      table_room_{SharedRoom::Purpose::kTables, 2 * EpochOrder::TableBytes(spec, blocks_, view_->dataset().cache())} {
  if (spec.settings.shuffle == Shuffle::kShard || view_->dataset().has_copies()) {
    file_places_ = view_->dataset().FileStarts(samples(), places());
  }
  if (weights_ != nullptr) table_room_.bytes += 2 * Draws::MostBytes(*weights_, spec, blocks_);
}

std::shared_ptr<const Epoch> SharedOrder::GetEpoch(uint64_t number) {
  std::lock_guard lock(epochs_mutex_);
  return FindOrMake(epochs_, number, [&] {
    return std::make_shared<const Epoch>(spec_, blocks_, weights_, file_places_, number, view_->dataset().cache());
  });
}

void SharedOrder::AddPoolPieces(const Epoch& epoch, size_t pool, const Track& track, std::vector<Piece>& pieces) const {
  constexpr uint64_t kMostListed = 256;
  for (const IdRange& run : epoch.order.PoolIds(pool)) {
    const IdRange places = epoch.draws == nullptr ? run : epoch.draws->PlacesAround(run.first);
    // So many of a block's samples touch most of its units, and a list of a subset's would grow with the pool's size.
    if (places.count > kMostListed && track.view->rows_pick.IsAll()) {
      const uint64_t first = samples().IdAt(places.first);
      samples().layout().Cover(*track.field, track.view->window, {first, samples().IdAt(places.end() - 1) + 1 - first},
                               pieces);
      continue;
    }
    for (const IdRange& ids : samples().IdsAt(places)) {
      if (track.view->rows_pick.IsAll()) {
        samples().layout().Cover(*track.field, track.view->window, ids, pieces);
        continue;
      }
      const size_t before = pieces.size();
      for (uint64_t id = ids.first; id < ids.end(); ++id) LocateRows(samples().layout(), *track.view, id, pieces);
      MergePieces(before, pieces);
    }
  }
}

std::vector<Unit> SharedOrder::PoolUnits(const Epoch& epoch, size_t pool, const Track& track) const {
  std::vector<Piece> pieces;
  AddPoolPieces(epoch, pool, track, pieces);
  return UnitsOf(track, pieces);
}

std::shared_ptr<TrackRoom> SharedOrder::RoomOf(const Track& track) {
  std::lock_guard lock(tracks_mutex_);
  return FindOrMake(tracks_, TrackIdentity(track), [&] {
    auto room = std::make_shared<TrackRoom>();
    uint64_t tallest = 1;
    uint64_t largest = 0;
    uint64_t scratch = 0;
    for (size_t column = 0; column < track.field->columns.size(); ++column) {
      if (track.field->RowCount(column) == 0) continue;
      const TrackUnits units(track, column);
      room->access = std::max(room->access, units.access);
      if (units.access != Access::kDirect) tallest = std::max(tallest, units.height);
      if (units.access != Access::kCached) continue;
      const Unit unit = units.UnitOf(units.largest);
      largest = std::max(largest, unit.size + UnitCache::kOverhead);
      scratch = std::max(scratch, unit.scratch);
    }
    room->by_pools = spec_.settings.has_pools() && room->access != Access::kDirect &&
                     samples().layout().SharesUnits(*track.field, track.view->window, tallest);
    room->purpose = SharedRoom::Purpose::kDecoding;
    room->least = largest;
    room->bytes = scratch + (room->by_pools ? 0 : largest);
    return room;
  });
}

std::shared_ptr<PoolRoom> SharedOrder::RoomOf(const Track& track, TrackRoom& track_room, uint64_t lane, Cursor origin,
                                              std::optional<uint64_t> team) {
  std::lock_guard lock(track_room.mutex);
  std::vector<std::weak_ptr<PoolRoom>>& rooms = track_room.lanes[lane];
  std::erase_if(rooms, [](const std::weak_ptr<PoolRoom>& room) { return room.expired(); });
  for (const std::weak_ptr<PoolRoom>& held : rooms) {
    std::shared_ptr<PoolRoom> room = held.lock();
    if (room == nullptr) continue;
    std::unique_lock room_lock(room->mutex);
    const bool is_shared =
        (team && team == room->team) || origin.epoch == (room->latest ? room->latest->first : room->first_epoch);
    room_lock.unlock();
    if (is_shared) return room;
  }
  auto room = std::make_shared<PoolRoom>();
  room->purpose = SharedRoom::Purpose::kPool;
  room->bytes = track_room.access == Access::kCached ? PoolBytes(track, lane, origin) : 0;
  room->least = std::min(room->bytes, track_room.least);
  room->team = team;
  room->first_epoch = origin.epoch;
  rooms.push_back(room);
  return room;
}

uint64_t SharedOrder::PoolBytes(const Track& track, uint64_t lane, Cursor origin) {
  constexpr size_t kPoolsMeasured = 4;
  const std::shared_ptr<const Epoch> epoch = GetEpoch(origin.epoch);
  const EpochOrder& order = epoch->order;
  const uint64_t lanes = spec_.settings.lanes;
  const size_t first = order.PoolAt(lane);
  const size_t count =
      (lane + 1 < std::min(lanes, spec_.range.count) ? order.PoolAt(lane + 1) : order.pool_count()) - first;
  const uint64_t position = origin.position / lanes * lanes + lane;
  const size_t start = position < spec_.range.count ? order.PoolAt(position) - first : 0;
  uint64_t largest = 0;
  for (size_t i = 0; i < std::min(count, kPoolsMeasured); ++i) {
    uint64_t bytes = 0;
    for (const Unit& unit : PoolUnits(*epoch, first + (start + i) % count, track)) {
      bytes = SaturatingAdd(bytes, unit.size + UnitCache::kOverhead);
    }
    largest = std::max(largest, bytes);
  }
  return largest;
}

}  // namespace shardfeed::server
