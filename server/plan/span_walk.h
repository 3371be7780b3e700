#ifndef SHARDFEED_SERVER_PLAN_SPAN_WALK_H_
#define SHARDFEED_SERVER_PLAN_SPAN_WALK_H_

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/plan/order_spec.h"
#include "server/plan/schedule.h"
#include "server/plan/span.h"

namespace shardfeed::server {

// One rank's share of one step, where steps are made of spans' units.
struct Deal {
  Step step;
  std::vector<Item> items;
  std::vector<size_t> starts = {0};               // Each unit's first item, and their number last.
  size_t valid_units = 0;                         // The others repeat units of the step.
  IdRange spans;                                  // That the step's units lie in.
  std::vector<std::shared_ptr<const Span>> held;  // Those spans.
  std::vector<uint64_t> tokens;                   // By field, of the whole step and without its fillers.
};

// The rank's steps in what is left of an epoch, if that is so many units.
uint64_t StepsIn(uint64_t units, const Sharding& sharding);

// The batches of one stream, one after the other. A step is batch_size * world_size consecutive units, which the ranks
// take in turn. It plans only the spans that it passes through. One thread at a time.
class SpanWalk {
 public:
  using Plan = std::function<absl::StatusOr<std::shared_ptr<const Span>>(uint64_t epoch, uint64_t span)>;

  // An epoch has so many `spans`. The others have been validated.
  SpanWalk(uint64_t spans, Plan plan, const Sharding& sharding, const Extent& extent, bool has_empty_spans = false);

  // Nothing after the last.
  absl::StatusOr<std::optional<Deal>> Next();

 private:
  struct Units {
    std::shared_ptr<const Span> span;
    uint64_t first;
    uint64_t count;
  };

  absl::StatusOr<std::vector<Units>> Take(Cursor& at, uint64_t count);
  absl::StatusOr<std::optional<Deal>> NextStep(bool is_wanted);
  absl::StatusOr<bool> HasStepAt(Cursor at);
  void Fill(std::span<const Units> step, Deal& deal) const;

  const uint64_t spans_;
  const Plan plan_;
  const Sharding sharding_;
  const uint64_t step_size_;
  const uint64_t end_epoch_;
  const uint64_t stride_;
  const bool is_open_ended_;
  const bool has_empty_spans_;
  uint64_t to_skip_;
  uint64_t batches_left_;
  Cursor at_;
  std::pair<uint64_t, uint64_t> held_place_;
  std::shared_ptr<const Span> held_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_SPAN_WALK_H_
