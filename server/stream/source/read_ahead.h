#ifndef SHARDFEED_SERVER_STREAM_SOURCE_READ_AHEAD_H_
#define SHARDFEED_SERVER_STREAM_SOURCE_READ_AHEAD_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/batch/batch_plan.h"
#include "server/stream/source/shared_order.h"

namespace shardfeed::server {

using Claims = std::vector<std::shared_ptr<UnitCache::Claim>>;

// Tells the cache what one stream will need, so that it is decoded in time and kept until used. Where samples share
// units that is each lane's pool and the next; elsewhere it is the next few batches. One thread at a time.
class ReadAhead {
 public:
  // `schedule` has a batch, and outlives this. `team` is as for SharedOrder::RoomOf.
  ReadAhead(const Resources& resources, std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
            const Schedule& schedule, std::optional<uint64_t> team);

  // What must be reserved before anything is claimed.
  std::vector<SharedRoom*> Rooms() const;

  bool works_by_batch() const;
  Claims ClaimBatch(const BatchPlan& plan, const Epoch& epoch);

  // Moves on to the pools of the step's last samples. Returns the claims that this replaces, to hold until the step has
  // been read.
  //
  // Ranks that are in step are still apart here, by what their clients have buffered. If a pool would crowd out one
  // that others are in, this waits for them for as long as `can_wait`, and from then on leaves them behind.
  Claims ClaimPools(const Step& step, const std::shared_ptr<const Epoch>& epoch, absl::FunctionRef<bool()> can_wait);

  // In place of that, for a stream that may need any of `count` positions from `first` on: claims all their pools, and
  // the next. It waits for nobody.
  void ClaimReach(Cursor first, uint64_t count);

  // Adds room for those pools to Rooms().
  void ExpectReaches(uint64_t count);

  // Gives up its read-ahead, and any pool that the others have moved on from, until the next step.
  void Pause();

 private:
  struct Lane {
    std::vector<std::shared_ptr<PoolRoom>> rooms;  // By track; null for one that is not read by pools.
    std::optional<PoolRoom::PoolId> pool;
    std::vector<std::shared_ptr<const void>> presence;  // Tells the rooms' other streams that this one is in the pool.
    Claims current;
    Claims next;
    bool is_paused = false;
  };

  void WaitForRoom(const Lane& lane, const Epoch& epoch, absl::FunctionRef<bool()> can_wait) const;
  void Enter(Lane& lane, uint64_t number, const std::shared_ptr<const Epoch>& epoch);
  Claims ClaimPool(const Lane& lane, const Epoch& epoch, size_t pool, UnitCache::Need need) const;

  const Resources resources_;
  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Schedule& schedule_;
  const Step last_step_;
  const std::vector<Track> tracks_;
  std::vector<std::shared_ptr<TrackRoom>> track_rooms_;
  std::vector<SharedRoom*> further_rooms_;
  std::map<uint64_t, Lane> lanes_;  // Empty if no track is read by pools.
  std::shared_ptr<const Epoch> next_epoch_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_SOURCE_READ_AHEAD_H_
