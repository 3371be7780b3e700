#ifndef SHARDFEED_SERVER_PLAN_SCHEDULE_H_
#define SHARDFEED_SERVER_PLAN_SCHEDULE_H_

#include <compare>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/arithmetic.h"
#include "shardfeed/order.h"

namespace shardfeed::server {

inline constexpr uint64_t kMaxWorldSize = uint64_t{1} << 20;
inline constexpr uint64_t kMaxBatchSize = uint64_t{1} << 40;

// A point between two samples of the endless sequence of epochs.
struct Cursor {
  uint64_t epoch = 0;
  uint64_t position = 0;

  // In an order that is cut into spans, the position counts their units, and these say where the next one is.
  uint64_t span = 0;
  uint64_t unit = 0;

  auto operator<=>(const Cursor&) const = default;
};

// How an order is dealt out, and to whom.
struct Sharding {
  uint64_t rank = 0;
  uint64_t world_size = 1;
  uint64_t batch_size = 1;
  Tail tail = Tail::kPad;

  absl::Status Validate() const;
};

// Which of its rank's steps a stream takes.
struct Extent {
  Cursor origin;
  uint64_t epochs = 1;  // The origin's is the first.
  uint64_t skip_steps = 0;
  uint64_t stride = 1;
  uint64_t max_batches = kSaturated;
  bool is_open_ended = false;  // Then it ends before an epoch in which the rank has no step.

  absl::Status Validate() const;
};

// The error for an origin that its order does not have.
absl::Status PastTheEnd();

// One rank's share of one step.
struct Step {
  uint64_t epoch = 0;
  uint64_t number = 0;          // Within the epoch.
  uint64_t steps_in_epoch = 0;  // One more than the rank's last number; 0 if that is not known yet.
  uint64_t first_position = 0;  // The others follow, world_size apart. Those past the epoch's end are fillers.
  uint64_t samples = 0;
  uint64_t valid = 0;
  Cursor after;
};

// The batches of one stream, each found in constant time. Immutable.
class Schedule {
 public:
  // `samples` is the epoch's length, which is not 0.
  static absl::StatusOr<Schedule> Create(uint64_t samples, uint64_t lanes, const Sharding& sharding,
                                         const Extent& extent);

  uint64_t batches() const { return batches_; }
  Step operator[](uint64_t batch) const;

  // The batch whose step has a position, or the nearest. Only for a schedule that skips no step.
  uint64_t BatchAt(const Cursor& at) const;

  // The position in the epoch of a step's sample, be it a filler or not.
  uint64_t Position(const Step& step, uint64_t sample) const {
    return (step.first_position + sample * sharding_.world_size) % samples_;
  }

  // The rank's steps in an epoch that it takes from the start.
  uint64_t steps_per_epoch() const { return steps_per_epoch_; }

  // The rank's steps from the origin to the end of its epoch.
  uint64_t steps_in_first_epoch() const { return steps_in_first_epoch_; }

  // The most samples in a batch.
  uint64_t largest_batch() const;

  // The lanes that the rank's valid samples come from.
  std::vector<uint64_t> Lanes() const;

 private:
  Schedule(uint64_t samples, uint64_t lanes, const Sharding& sharding, const Extent& extent);

  uint64_t FirstPositionFrom(uint64_t position) const;
  uint64_t StepsFrom(uint64_t position) const;

  uint64_t samples_;
  uint64_t lanes_;
  Sharding sharding_;
  Extent extent_;
  uint64_t step_size_;
  uint64_t residue_;  // Of the rank's positions, modulo world_size.
  uint64_t steps_in_first_epoch_;
  uint64_t steps_per_epoch_;
  uint64_t batches_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_SCHEDULE_H_
