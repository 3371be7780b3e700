#include "server/stream/read_ahead.h"

#include <algorithm>

#include "server/base/weak_map.h"

namespace shardfeed::server {

ReadAhead::ReadAhead(const Machinery& machinery, std::shared_ptr<const ResolvedView> view,
                     std::shared_ptr<SharedOrder> order, const Schedule& schedule)
    : machinery_(machinery),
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
      lanes_[lane].rooms[t] = order_->RoomOf(tracks_[t], room, lane, {first.epoch, first.first_position});
    }
  }
}

std::vector<SharedRoom*> ReadAhead::Rooms() const {
  std::vector<SharedRoom*> rooms = {&order_->table_room()};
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
    // Loading a whole band for one of its rows pays only if it has to be decoded anyway.
    const bool pays =
        room.access == Access::kCached ||
        (room.access == Access::kCachedIfRoom && (order_->spec().settings.shuffle != Shuffle::kGlobal ||
                                                  order_->blocks().total_bytes() < machinery_.budget.cache_room()));
    if (!pays || room.by_pools) continue;
    const std::vector<Block> blocks =
        BlocksOf(tracks_[t], plan.fields[tracks_[t].view - view_->fields().data()].pieces);
    claims.push_back(machinery_.cache.Want(blocks, MakeBandLoader(view_, tracks_[t], machinery_.helpers, epoch.meter),
                                           BlockCache::Need::kSoon));
  }
  return claims;
}

Claims ReadAhead::ClaimPools(const Step& step, const std::shared_ptr<const Epoch>& epoch) {
  Claims replaced;
  // A rank's samples go round its lanes in turn.
  for (uint64_t sample = step.valid - std::min<uint64_t>(step.valid, lanes_.size()); sample < step.valid; ++sample) {
    const uint64_t position = schedule_.Position(step, sample);
    const uint64_t number = position % order_->spec().settings.lanes;
    Lane& lane = lanes_.at(number);
    const size_t pool = epoch->order.PoolAt(position);
    if (lane.pool == PoolRoom::PoolId(epoch->number, pool)) continue;
    std::move(lane.claims.begin(), lane.claims.end(), std::back_inserter(replaced));
    lane.claims.clear();
    Enter(lane, number, epoch, pool);
  }
  return replaced;
}

void ReadAhead::Enter(Lane& lane, uint64_t number, const std::shared_ptr<const Epoch>& epoch, size_t pool) {
  lane.pool = {epoch->number, pool};
  ClaimPool(lane, *epoch, pool, true);

  const OrderSpec& spec = order_->spec();
  Cursor next{epoch->number, epoch->order.pool(pool).last_position + spec.settings.lanes};
  if (next.position >= spec.range.count) next = {epoch->number + 1, number};
  if (next >= last_step_.after) return;
  next_epoch_ = order_->GetEpoch(next.epoch);
  ClaimPool(lane, *next_epoch_, next_epoch_->order.PoolAt(next.position), false);
}

void ReadAhead::ClaimPool(Lane& lane, const Epoch& epoch, size_t pool, bool is_current) {
  const PoolRoom::PoolId id(epoch.number, pool);
  for (size_t t = 0; t < tracks_.size(); ++t) {
    if (lane.rooms[t] == nullptr) continue;
    PoolRoom& room = *lane.rooms[t];
    const auto want = [&](BlockCache::Need need) {
      return machinery_.cache.Want(order_->PoolBlocks(epoch, pool, tracks_[t]),
                                   MakeBandLoader(view_, tracks_[t], machinery_.helpers, epoch.meter), need);
    };
    // The reservation follows whichever stream entered a pool last. Those a little behind it have their own claims.
    std::lock_guard lock(room.mutex);
    if (is_current && room.reserved_pool != id) {
      room.reserved_claim = want(room.bytes > 0 ? BlockCache::Need::kReserved : BlockCache::Need::kSoon);
      room.reserved_pool = id;
    }
    lane.claims.push_back(FindOrMake(room.claims, id, [&] { return want(BlockCache::Need::kSoon); }));
  }
}

void ReadAhead::Pause() {
  for (auto& [number, lane] : lanes_) {
    lane.pool.reset();
    lane.claims.clear();
  }
}

}  // namespace shardfeed::server
