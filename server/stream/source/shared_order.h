#ifndef SHARDFEED_SERVER_STREAM_SOURCE_SHARED_ORDER_H_
#define SHARDFEED_SERVER_STREAM_SOURCE_SHARED_ORDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "server/batch/units.h"
#include "server/plan/draws.h"
#include "server/plan/epoch_order.h"
#include "server/plan/schedule.h"

namespace shardfeed::server {

// Memory that several streams rely on. The first of them reserves it.
struct SharedRoom {
  enum class Purpose : uint8_t { kTables, kDecoding, kPool };

  Purpose purpose = Purpose::kTables;
  uint64_t bytes = 0;
  uint64_t least = 0;                                    // The track's largest unit, which no setting makes smaller.
  std::optional<MemoryBudget::Reservation> reservation;  // Guarded by the admission's lock.
};

struct Epoch {
  // `weights` may be null.
  Epoch(const OrderSpec& spec, const Blocks& blocks, const std::shared_ptr<const Weights>& weights,
        std::span<const uint64_t> file_places, uint64_t number, CacheFolder& folder)
      : number(number),
        draws(weights == nullptr ? nullptr : std::make_unique<Draws>(weights, spec, blocks, number)),
        file_starts(draws == nullptr ? std::vector(file_places.begin(), file_places.end())
                                     : draws->FileStarts(file_places)),
        order(spec, draws == nullptr ? blocks : draws->blocks(spec.settings.shuffle_bytes), number, folder,
              file_starts) {}

  const uint64_t number;
  const std::unique_ptr<const Draws> draws;  // If set, the order permutes these in place of the samples.
  const std::vector<uint64_t> file_starts;   // Among what the order permutes.
  const EpochOrder order;
  const std::shared_ptr<DecodeMeter> meter = std::make_shared<DecodeMeter>();
};

// One track's units, for the pools of one lane.
struct PoolRoom : SharedRoom {
  using PoolId = std::pair<uint64_t, size_t>;  // The epoch, and the pool's number in it.

  std::optional<uint64_t> team;
  uint64_t first_epoch = 0;
  std::optional<SharedRoom> further;  // For the other pools that a span may touch. Set once, under the mutex.

  std::mutex mutex;
  std::map<PoolId, std::weak_ptr<char>> presence;  // Held by the streams that are in each pool.
  std::optional<PoolId> latest;                    // Where the foremost of them is.
  PoolId left_behind;                              // Nobody waits for streams before this pool.
  std::map<std::pair<PoolId, UnitCache::Need>, std::weak_ptr<UnitCache::Claim>> claims;
};

// How an order reads a track. Its bytes are for decoding one unit.
struct TrackRoom : SharedRoom {
  Access access = Access::kDirect;  // The most demanding of its columns'.
  bool by_pools = false;            // Or else batch by batch.

  std::mutex mutex;
  std::map<uint64_t, std::vector<std::weak_ptr<PoolRoom>>> lanes;
};

// What the streams of one order have in common, whatever their jobs, ranks and batch sizes. Thread-safe.
class SharedOrder {
 public:
  // `view` is any that has the order's samples. With `weights`, the range counts draws.
  SharedOrder(std::shared_ptr<const ResolvedView> view, const OrderSpec& spec, std::shared_ptr<const Weights> weights);

  const OrderSpec& spec() const { return spec_; }
  const SampleSet& samples() const { return view_->samples(); }
  IdRange places() const { return weights_ == nullptr ? spec_.range : weights_->places; }
  const Blocks& blocks() const { return blocks_; }  // Of those.

  // The places at which files start, and their end last. Empty unless the order or the disk cache goes by files.
  const std::vector<uint64_t>& file_places() const { return file_places_; }

  // For the tables of two epochs.
  SharedRoom& table_room() { return table_room_; }

  std::shared_ptr<const Epoch> GetEpoch(uint64_t number);

  // The rows that a pool's samples take, and the units that those touch.
  void AddPoolPieces(const Epoch& epoch, size_t pool, const Track& track, std::vector<Piece>& pieces) const;
  std::vector<Unit> PoolUnits(const Epoch& epoch, size_t pool, const Track& track) const;

  std::shared_ptr<TrackRoom> RoomOf(const Track& track);

  // A stream shares a room with those in the same epoch, and with those of its `team`, which stands for a job of
  // several streams, wherever they are.
  std::shared_ptr<PoolRoom> RoomOf(const Track& track, TrackRoom& room, uint64_t lane, Cursor origin,
                                   std::optional<uint64_t> team);

 private:
  // The largest of a few pools from `origin` on, since all are about equal.
  uint64_t PoolBytes(const Track& track, uint64_t lane, Cursor origin);

  const std::shared_ptr<const ResolvedView> view_;
  const OrderSpec spec_;
  const std::shared_ptr<const Weights> weights_;
  const Blocks blocks_;
  std::vector<uint64_t> file_places_;
  SharedRoom table_room_;

  std::mutex epochs_mutex_;
  std::map<uint64_t, std::weak_ptr<const Epoch>> epochs_;
  std::mutex tracks_mutex_;
  std::map<uint64_t, std::weak_ptr<TrackRoom>> tracks_;
};

// Finds the samples of an order, and is quickest if their positions rise. One thread at a time.
class OrderReader {
 public:
  explicit OrderReader(std::shared_ptr<SharedOrder> order) : order_(std::move(order)) {}

  const std::shared_ptr<const Epoch>& EpochOf(uint64_t number) {
    if (epoch_ == nullptr || epoch_->number != number) {
      epoch_ = order_->GetEpoch(number);
      reader_.emplace(epoch_->order);
    }
    return epoch_;
  }

  // Replaces each of an epoch's positions by its id.
  void ToIds(uint64_t epoch, std::span<uint64_t> positions) {
    EpochOf(epoch);
    for (uint64_t& each : positions) each = reader_->IdAt(each);
    if (epoch_->draws != nullptr) epoch_->draws->ToPlaces(positions);
    for (uint64_t& each : positions) each = order_->samples().IdAt(each);
  }

  uint64_t IdAt(Cursor at) {
    ToIds(at.epoch, {&at.position, 1});
    return at.position;
  }

 private:
  std::shared_ptr<SharedOrder> order_;
  std::shared_ptr<const Epoch> epoch_;
  std::optional<EpochOrder::Reader> reader_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_SOURCE_SHARED_ORDER_H_
