#ifndef SHARDFEED_SERVER_STREAM_SOURCE_PREFETCHER_H_
#define SHARDFEED_SERVER_STREAM_SOURCE_PREFETCHER_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "server/batch/units.h"
#include "server/plan/schedule.h"
#include "server/storage/range_set.h"
#include "server/stream/source/shared_order.h"

namespace shardfeed::server {

// Has what one stream will read from remote files fetched ahead, in its order. Where the order takes whole blocks it
// asks for a pool at a time, which makes for long ranges, and elsewhere for some batches. One thread at a time.
class Prefetcher {
 public:
  // `schedule` has a batch, and outlives this. The room for what is fetched is shared among `streams_in_job`.
  Prefetcher(std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order, const Schedule& schedule,
             uint64_t streams_in_job);

  // The batches before this one have been read. Asks for this one, since reading it first would break long ranges up,
  // and for a little more of what follows.
  void Advance(uint64_t batch);

 private:
  using Pieces = std::vector<std::vector<Piece>>;  // By track.

  // What the batches from `first_batch` on add to those before them.
  struct Window {
    uint64_t first_batch = 0;
    uint64_t bytes = 0;
    Tickets tickets;
    Pieces references;                            // Those of its pieces whose values are still to be asked for,
    std::chrono::steady_clock::time_point asked;  // once they are likely to have come.
  };

  void ChooseMethod();
  bool HasRoom() const;
  void AddWindow();
  void Send(RangeSet ranges, Window& window);
  const Epoch& EpochOf(const Step& step);
  Pieces NextPools();
  Pieces NextBatches();
  void AddPool(size_t pool, Pieces& pieces) const;
  uint64_t ReferredBytes(const Pieces& pieces) const;
  RangeSet RangesFor(const Pieces& pieces) const;
  RangeSet ValueRangesFor(const Pieces& pieces) const;

  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Schedule& schedule_;
  const uint64_t streams_in_job_;
  std::vector<Track> tracks_;

  bool by_pools_ = false;
  bool widens_ = false;
  uint64_t most_ahead_ = 0;  // Bytes.
  uint64_t next_batch_ = 0;
  OrderReader reader_;
  std::shared_ptr<const Epoch> epoch_;
  std::map<uint64_t, uint64_t> lane_ends_;  // The last position in this epoch that has been asked for.
  std::deque<Window> windows_;

  uint64_t bytes_ahead_ = 0;
  Due due_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_SOURCE_PREFETCHER_H_
