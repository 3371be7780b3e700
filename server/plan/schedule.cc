#include "server/plan/schedule.h"

#include <algorithm>
#include <numeric>

#include "common/status.h"
#include "common/text.h"
#include "server/plan/order_spec.h"

namespace shardfeed::server {

absl::Status Sharding::Validate() const {
  if (world_size == 0 || world_size > kMaxWorldSize) {
    return InvalidArgument("the world size is ", world_size, "; set --world-size to the number of ranks, from 1 to ",
                           FormatCount(kMaxWorldSize));
  }
  if (rank >= world_size) {
    return InvalidArgument("rank ", rank, " is out of range for world size ", world_size, "; set --rank from 0 to ",
                           world_size - 1, ", or raise --world-size");
  }
  if (batch_size == 0 || batch_size > kMaxBatchSize) {
    return InvalidArgument("the batch size is ", batch_size, "; set --batch-size from 1 to 2^40");
  }
  return absl::OkStatus();
}

absl::Status Extent::Validate() const {
  if (epochs == 0) return InvalidArgument("the number of epochs is 0; set --epochs to 1 or more");
  if (SaturatingAdd(origin.epoch, epochs) <= kMaxEpoch) return absl::OkStatus();
  return InvalidArgument("the stream would run past epoch 2^62; lower --epoch or --epochs");
}

absl::Status PastTheEnd() {
  return InvalidArgument(
      "the state is damaged: its position lies past the end of the epoch; start an epoch afresh with --epoch in place "
      "of the state");
}

absl::StatusOr<Schedule> Schedule::Create(uint64_t samples, uint64_t lanes, const Sharding& sharding,
                                          const Extent& extent) {
  SF_RETURN_IF_ERROR(sharding.Validate());
  SF_RETURN_IF_ERROR(extent.Validate());
  if (extent.origin.position >= samples) return PastTheEnd();
  Schedule schedule(samples, lanes, sharding, extent);
  if (sharding.tail == Tail::kDrop && schedule.steps_per_epoch_ == 0) {
    return InvalidArgument("tail 'drop' leaves no step: a step takes ", CountOf(schedule.step_size_, "sample"),
                           " (batch size ", sharding.batch_size, " on ", CountOf(sharding.world_size, "rank"),
                           ") but an epoch has ", FormatCount(samples), "; lower --batch-size, or use --tail pad");
  }
  return schedule;
}

Schedule::Schedule(uint64_t samples, uint64_t lanes, const Sharding& sharding, const Extent& extent)
    : samples_(samples),
      lanes_(lanes),
      sharding_(sharding),
      extent_(extent),
      step_size_(sharding.batch_size * sharding.world_size) {
  // Consecutive ranks, such as a node's, share lanes.
  const uint64_t groups = std::gcd(sharding.world_size, lanes);
  const uint64_t ranks_in_group = sharding.world_size / groups;
  residue_ = sharding.rank % ranks_in_group * groups + sharding.rank / ranks_in_group;

  steps_in_first_epoch_ = StepsFrom(extent.origin.position);
  steps_per_epoch_ = StepsFrom(0);
  const uint64_t steps = SaturatingAdd(steps_in_first_epoch_, SaturatingMultiply(extent.epochs - 1, steps_per_epoch_));
  batches_ = std::min(extent.max_batches, DivideRoundingUp(steps - std::min(steps, extent.skip_steps), extent.stride));
}

uint64_t Schedule::FirstPositionFrom(uint64_t position) const {
  const uint64_t world_size = sharding_.world_size;
  return position + (residue_ + world_size - position % world_size) % world_size;
}

uint64_t Schedule::StepsFrom(uint64_t position) const {
  if (sharding_.tail == Tail::kDrop) return (samples_ - position) / step_size_;
  const uint64_t start = sharding_.tail == Tail::kUneven ? FirstPositionFrom(position) : position;
  return DivideRoundingUp(samples_ - std::min(samples_, start), step_size_);
}

Step Schedule::operator[](uint64_t batch) const {
  uint64_t index = extent_.skip_steps + batch * extent_.stride;
  Cursor from = extent_.origin;
  uint64_t steps = steps_in_first_epoch_;
  if (index >= steps) {
    index -= steps;
    steps = steps_per_epoch_;
    from = {from.epoch + 1 + index / steps, 0};
    index %= steps;
  }
  const uint64_t start = from.position + index * step_size_;
  const uint64_t end = std::min(start + step_size_, samples_);
  const uint64_t first = FirstPositionFrom(start);
  const uint64_t valid = DivideRoundingUp(end - std::min(end, first), sharding_.world_size);
  return {
      .epoch = from.epoch,
      .number = start / step_size_,
      .steps_in_epoch = from.position / step_size_ + steps,
      .first_position = first,
      .samples = sharding_.tail == Tail::kPad ? DivideRoundingUp(end - start, sharding_.world_size) : valid,
      .valid = valid,
      .after = index + 1 == steps ? Cursor{from.epoch + 1, 0} : Cursor{from.epoch, end},
  };
}

uint64_t Schedule::BatchAt(const Cursor& at) const {
  const Cursor& origin = extent_.origin;
  if (at < origin) return 0;
  const uint64_t before =
      at.epoch == origin.epoch
          ? 0
          : SaturatingAdd(steps_in_first_epoch_, SaturatingMultiply(at.epoch - origin.epoch - 1, steps_per_epoch_));
  return std::min(batches_ - 1,
                  SaturatingAdd(before, (at.position - (at.epoch == origin.epoch ? origin.position : 0)) / step_size_));
}

uint64_t Schedule::largest_batch() const {
  return std::min(sharding_.batch_size, DivideRoundingUp(samples_, sharding_.world_size));
}

std::vector<uint64_t> Schedule::Lanes() const {
  const uint64_t groups = std::gcd(sharding_.world_size, lanes_);
  std::vector<uint64_t> lanes;
  for (uint64_t lane = residue_ % groups; lane < std::min(lanes_, samples_); lane += groups) lanes.push_back(lane);
  return lanes;
}

}  // namespace shardfeed::server
