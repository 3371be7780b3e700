#ifndef SHARDFEED_SERVER_STREAM_READ_AHEAD_H_
#define SHARDFEED_SERVER_STREAM_READ_AHEAD_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "server/batch/batch_plan.h"
#include "server/stream/shared_order.h"

namespace shardfeed::server {

using Claims = std::vector<std::shared_ptr<BlockCache::Claim>>;

// Tells the cache what one stream will need, so that it is decoded in time and kept until used. Where samples share
// bands that is each lane's pool and the next; elsewhere it is the next few batches. One thread at a time.
class ReadAhead {
 public:
  // `schedule` has a batch, and outlives this.
  ReadAhead(const Machinery& machinery, std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
            const Schedule& schedule);

  // What must be reserved before anything is claimed.
  std::vector<SharedRoom*> Rooms() const;

  bool works_by_batch() const;
  Claims ClaimBatch(const BatchPlan& plan, const Epoch& epoch);

  // Moves on to the pools of the step's last samples. Returns the claims that this replaces, to hold until the step has
  // been read.
  Claims ClaimPools(const Step& step, const std::shared_ptr<const Epoch>& epoch);

  // Gives up what the stream has no reservation for, until the next step.
  void Pause();

 private:
  struct Lane {
    std::vector<std::shared_ptr<PoolRoom>> rooms;  // By track; null for one that is not read by pools.
    std::optional<PoolRoom::PoolId> pool;
    Claims claims;
  };

  void Enter(Lane& lane, uint64_t number, const std::shared_ptr<const Epoch>& epoch, size_t pool);
  void ClaimPool(Lane& lane, const Epoch& epoch, size_t pool, bool is_current);

  const Machinery machinery_;
  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Schedule& schedule_;
  const Step last_step_;
  const std::vector<Track> tracks_;
  std::vector<std::shared_ptr<TrackRoom>> track_rooms_;
  std::map<uint64_t, Lane> lanes_;  // Empty if no track is read by pools.
  std::shared_ptr<const Epoch> next_epoch_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_READ_AHEAD_H_
