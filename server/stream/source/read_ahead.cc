#include "server/stream/source/read_ahead.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "server/base/weak_map.h"

namespace shardfeed::server {

ReadAhead::ReadAhead(const Resources& resources, std::shared_ptr<const ResolvedView> view,
                     std::shared_ptr<SharedOrder> order, const Schedule& schedule, std::optional<uint64_t> team)
    : resources_(resources),
      view_(std::move(view)),
      order_(std::move(order)),
      schedule_(schedule),
      last_step_(schedule[schedule.batches() - 1]),
      tracks_(TracksOf(*view_)) {
  const Step first = schedule[0];
  for (size_t t = 0; t < tracks_.size(); ++t) {
    TrackRoom& room = *track_rooms_.emplace_back(order_->RoomOf(tracks_[t]));
    if (!room.by_pools) continue;
    if (next_epoch_ == nullptr) next_epoch_ = order_->GetEpoch(first.epoch);  // So that it is built once.
    for (const uint64_t lane : schedule.Lanes()) {
      lanes_[lane].rooms.resize(tracks_.size());
      lanes_[lane].rooms[t] = order_->RoomOf(tracks_[t], room, lane, {first.epoch, first.first_position}, team);
    }
  }
}

std::vector<SharedRoom*> ReadAhead::Rooms() const {
  std::vector<SharedRoom*> rooms = further_rooms_;
  rooms.push_back(&order_->table_room());
  for (const std::shared_ptr<TrackRoom>& room : track_rooms_) rooms.push_back(room.get());
  for (const auto& [number, lane] : lanes_) {
    for (const std::shared_ptr<PoolRoom>& room : lane.rooms) {
      if (room != nullptr) rooms.push_back(room.get());
    }
  }
  std::sort(rooms.begin(), rooms.end());
  rooms.erase(std::unique(rooms.begin(), rooms.end()), rooms.end());
  return rooms;
}

bool ReadAhead::works_by_batch() const {
  return std::any_of(track_rooms_.begin(), track_rooms_.end(),
                     [](const auto& room) { return room->access != Access::kDirect && !room->by_pools; });
}

Claims ReadAhead::ClaimBatch(const BatchPlan& plan, const Epoch& epoch) {
  Claims claims;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    const TrackRoom& room = *track_rooms_[t];
    // Loading a whole unit for one of its rows pays only if it has to be decoded anyway.
    const bool pays =
        room.access == Access::kCached ||
        (room.access == Access::kCachedIfRoom && (order_->spec().settings.shuffle != Shuffle::kGlobal ||
                                                  order_->blocks().total_bytes() < resources_.budget.cache_room()));
    if (!pays || room.by_pools) continue;
    const std::vector<Unit> units = UnitsOf(tracks_[t], plan.fields[tracks_[t].view - view_->fields().data()].pieces);
    claims.push_back(
        resources_.cache.Want(units, MakeUnitLoader(view_, tracks_[t], epoch.meter), UnitCache::Need::kSoon));
  }
  return claims;
}

Claims ReadAhead::ClaimPools(const Step& step, const std::shared_ptr<const Epoch>& epoch,
                             absl::FunctionRef<bool()> can_wait) {
  Claims replaced;
  std::vector<uint64_t> moving;
  // A rank's samples go round its lanes in turn.
  for (uint64_t sample = step.valid - std::min<uint64_t>(step.valid, lanes_.size()); sample < step.valid; ++sample) {
    const uint64_t position = schedule_.Position(step, sample);
    const uint64_t number = position % order_->spec().settings.lanes;
    Lane& lane = lanes_.at(number);
    const PoolRoom::PoolId pool(epoch->number, epoch->order.PoolAt(position));
    if (!std::exchange(lane.is_paused, false) && lane.pool == pool) continue;
    // It leaves all its old pools before it waits for any new one, so that two streams never wait for each other.
    lane.pool = pool;
    lane.presence.clear();
    replaced.insert(replaced.end(), lane.current.begin(), lane.current.end());
    moving.push_back(number);
  }
  for (const uint64_t number : moving) {
    WaitForRoom(lanes_[number], *epoch, can_wait);
    Enter(lanes_[number], number, epoch);
  }
  return replaced;
}

void ReadAhead::ExpectReaches(uint64_t count) {
  if (lanes_.empty()) return;
  const uint64_t pools = DivideRoundingUp(next_epoch_->order.pool_count(), order_->spec().settings.lanes);
  const uint64_t further = std::min(pools - 1, MultiplyDivide(count, pools, order_->spec().range.count) + 1);
  for (const auto& [number, lane] : lanes_) {
    for (const std::shared_ptr<PoolRoom>& room : lane.rooms) {
      if (room == nullptr) continue;
      std::lock_guard lock(room->mutex);
      if (!room->further) room->further = {SharedRoom::Purpose::kPool, SaturatingMultiply(further, room->bytes)};
      further_rooms_.push_back(&*room->further);
    }
  }
}

void ReadAhead::ClaimReach(Cursor first, uint64_t count) {
  const uint64_t samples = order_->spec().range.count;
  const uint64_t lanes = order_->spec().settings.lanes;
  for (auto& [number, lane] : lanes_) {
    Claims current;
    Claims next;
    // Counted on from the start of the first pass. One pass has all that later ones do.
    const uint64_t end = first.position + std::min(count, samples);
    for (uint64_t at = first.position + (number + lanes - first.position % lanes) % lanes; next.empty();) {
      if (at >= samples && at < samples + lanes) at = samples + number;
      const Cursor cursor{first.epoch + at / samples, at % samples};
      if (at >= end && cursor >= last_step_.after) break;
      next_epoch_ = order_->GetEpoch(cursor.epoch);
      const size_t pool = next_epoch_->order.PoolAt(cursor.position);
      if (current.empty()) lane.pool = {cursor.epoch, pool};
      const Claims claims =
          ClaimPool(lane, *next_epoch_, pool, at < end ? UnitCache::Need::kNow : UnitCache::Need::kSoon);
      Claims& held = at < end ? current : next;
      held.insert(held.end(), claims.begin(), claims.end());
      at += next_epoch_->order.pool(pool).last_position + lanes - cursor.position;
    }
    for (const std::shared_ptr<PoolRoom>& room : lane.rooms) {
      if (room == nullptr) continue;
      std::lock_guard lock(room->mutex);
      room->latest = std::max(room->latest, lane.pool);
    }
    lane.current = std::move(current);
    lane.next = std::move(next);
  }
}

void ReadAhead::WaitForRoom(const Lane& lane, const Epoch& epoch, absl::FunctionRef<bool()> can_wait) const {
  const auto would_crowd_others = [&] {
    uint64_t needed = 0;
    bool any_is_behind = false;
    for (const std::shared_ptr<PoolRoom>& room : lane.rooms) {
      if (room == nullptr) continue;
      std::lock_guard lock(room->mutex);
      if (room->latest >= lane.pool) return false;
      needed += room->bytes;
      const auto is_present = [](const auto& entry) { return !entry.second.expired(); };
      any_is_behind |= std::any_of(room->presence.lower_bound(room->left_behind), room->presence.end(), is_present);
    }
    return any_is_behind && needed > resources_.cache.unreserved_room();
  };
  if (!would_crowd_others()) return;
  // Across an epoch's end, the others may hold much of this very pool.
  uint64_t not_held = 0;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    if (lane.rooms[t] == nullptr) continue;
    not_held += resources_.cache.RoomFor(order_->PoolUnits(epoch, lane.pool->second, tracks_[t]));
  }
  if (not_held <= resources_.cache.unreserved_room()) return;

  using Clock = std::chrono::steady_clock;
  for (const Clock::time_point began = Clock::now(); would_crowd_others();) {
    if (can_wait()) {
      // Less and less often, since hundreds of streams may be waiting.
      std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - began) / 4, std::chrono::milliseconds(1),
                                                              std::chrono::milliseconds(100)));
      continue;
    }
    for (const std::shared_ptr<PoolRoom>& room : lane.rooms) {
      if (room == nullptr) continue;
      std::lock_guard lock(room->mutex);
      room->left_behind = *lane.pool;
    }
    return;
  }
}

void ReadAhead::Enter(Lane& lane, uint64_t number, const std::shared_ptr<const Epoch>& epoch) {
  const size_t pool = lane.pool->second;
  for (const std::shared_ptr<PoolRoom>& room : lane.rooms) {
    if (room == nullptr) continue;
    std::lock_guard lock(room->mutex);
    const auto latest = room->latest ? room->presence.find(*room->latest) : room->presence.end();
    if (latest == room->presence.end() || latest->second.expired() || room->latest < lane.pool) {
      room->latest = lane.pool;
    }
    lane.presence.push_back(FindOrMake(room->presence, *lane.pool, [] { return std::make_shared<char>(); }));
  }
  lane.current = ClaimPool(lane, *epoch, pool, UnitCache::Need::kNow);
  lane.next.clear();

  const OrderSpec& spec = order_->spec();
  Cursor next{epoch->number, epoch->order.pool(pool).last_position + spec.settings.lanes};
  if (next.position >= spec.range.count) next = {epoch->number + 1, number};
  if (next >= last_step_.after) return;
  next_epoch_ = order_->GetEpoch(next.epoch);
  lane.next = ClaimPool(lane, *next_epoch_, next_epoch_->order.PoolAt(next.position), UnitCache::Need::kSoon);
}

Claims ReadAhead::ClaimPool(const Lane& lane, const Epoch& epoch, size_t pool, UnitCache::Need need) const {
  Claims claims;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    if (lane.rooms[t] == nullptr) continue;
    PoolRoom& room = *lane.rooms[t];
    const UnitCache::Need reserved_need = room.bytes > 0 ? need : UnitCache::Need::kSoon;
    std::lock_guard lock(room.mutex);
    claims.push_back(FindOrMake(room.claims, {{epoch.number, pool}, reserved_need}, [&] {
      return resources_.cache.Want(order_->PoolUnits(epoch, pool, tracks_[t]),
                                   MakeUnitLoader(view_, tracks_[t], epoch.meter), reserved_need);
    }));
  }
  return claims;
}

void ReadAhead::Pause() {
  for (auto& [number, lane] : lanes_) {
    lane.is_paused = true;
    lane.next.clear();
    const auto has_moved_on = [&pool = lane.pool](const std::shared_ptr<PoolRoom>& room) {
      if (room == nullptr) return false;
      std::lock_guard lock(room->mutex);
      return room->latest != pool;
    };
    if (std::none_of(lane.rooms.begin(), lane.rooms.end(), has_moved_on)) continue;
    lane.presence.clear();
    lane.current.clear();
  }
}

}  // namespace shardfeed::server
