#include "server/plan/span_walk.h"

#include <algorithm>

#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

// How many units the rank needs to be left, to have a step.
uint64_t FewestUnits(const Sharding& sharding) {
  if (sharding.tail == Tail::kDrop) return sharding.batch_size * sharding.world_size;
  return sharding.tail == Tail::kUneven ? sharding.rank + 1 : 1;
}

}  // namespace

uint64_t StepsIn(uint64_t units, const Sharding& sharding) {
  const uint64_t fewest = FewestUnits(sharding);
  return units < fewest ? 0 : (units - fewest) / (sharding.batch_size * sharding.world_size) + 1;
}

SpanWalk::SpanWalk(uint64_t spans, Plan plan, const Sharding& sharding, const Extent& extent, bool has_empty_spans)
    : spans_(spans),
      plan_(std::move(plan)),
      sharding_(sharding),
      step_size_(sharding.batch_size * sharding.world_size),
      end_epoch_(extent.origin.epoch + extent.epochs),
      stride_(extent.stride),
      is_open_ended_(extent.is_open_ended),
      has_empty_spans_(has_empty_spans),
      to_skip_(extent.skip_steps),
      batches_left_(extent.max_batches),
      at_(extent.origin) {}

// Fewer at the epoch's end.
absl::StatusOr<std::vector<SpanWalk::Units>> SpanWalk::Take(Cursor& at, uint64_t count) {
  std::vector<Units> taken;
  while (count > 0 && at.span < spans_) {
    if (held_ == nullptr || held_place_ != std::pair(at.epoch, at.span)) {
      SF_ASSIGN_OR_RETURN(held_, plan_(at.epoch, at.span));
      held_place_ = {at.epoch, at.span};
    }
    if (at.unit > 0 && at.unit >= held_->units()) return PastTheEnd();
    const uint64_t more = std::min(count, held_->units() - at.unit);
    taken.push_back({held_, at.unit, more});
    count -= more;
    at.position += more;
    at.unit += more;
    if (at.unit == held_->units()) at = {at.epoch, at.position, at.span + 1, 0};
  }
  return taken;
}

absl::StatusOr<bool> SpanWalk::HasStepAt(Cursor at) {
  const uint64_t fewest = FewestUnits(sharding_);
  if (spans_ - at.span >= fewest && !has_empty_spans_) return true;
  const uint64_t before = at.position;
  SF_RETURN_IF_ERROR(Take(at, fewest).status());
  return at.position - before == fewest;
}

absl::StatusOr<std::optional<Deal>> SpanWalk::Next() {
  if (at_.span >= spans_) return PastTheEnd();
  for (; batches_left_ > 0 && at_.epoch < end_epoch_;) {
    SF_ASSIGN_OR_RETURN(std::optional<Deal> deal, NextStep(to_skip_ == 0));
    if (!deal) continue;
    if (to_skip_-- > 0) continue;
    to_skip_ = stride_ - 1;
    --batches_left_;
    return deal;
  }
  return std::nullopt;
}

// Nothing if the rank has no step in the rest of this epoch.
absl::StatusOr<std::optional<Deal>> SpanWalk::NextStep(bool is_wanted) {
  const Cursor from = at_;
  const Cursor next_epoch{from.epoch + 1};
  SF_ASSIGN_OR_RETURN(const std::vector<Units> units, Take(at_, step_size_));
  if (const uint64_t count = at_.position - from.position; count < FewestUnits(sharding_)) {
    at_ = next_epoch;
    if (from.position == 0 && count == 0) {
      return InvalidArgument("the length filters leave out every sample of epoch ", from.epoch, "; widen them");
    }
    if (from.position == 0 && is_open_ended_) batches_left_ = 0;
    if (from.position > 0 || sharding_.tail == Tail::kUneven) return std::nullopt;
    return InvalidArgument("tail ", Quoted(TailName(sharding_.tail)), " leaves rank ", sharding_.rank,
                           " no step: epoch ", from.epoch, " has only ", FormatCount(count),
                           " batches or rows; make them smaller, or use --tail pad");
  }
  SF_ASSIGN_OR_RETURN(const bool goes_on, HasStepAt(at_));
  if (!goes_on) at_ = next_epoch;
  const uint64_t number = from.position / step_size_;
  Deal deal{.step = {.epoch = from.epoch,
                     .number = number,
                     .steps_in_epoch = goes_on ? 0 : number + 1,
                     .first_position = from.position + sharding_.rank,
                     .after = at_},
            .spans = {from.span, units.size()}};
  if (is_wanted) Fill(units, deal);
  return deal;
}

void SpanWalk::Fill(std::span<const Units> step, Deal& deal) const {
  uint64_t count = 0;
  deal.tokens.resize(step[0].span->tokens_before.size());
  for (const auto& [span, first, more] : step) {
    count += more;
    deal.held.push_back(span);
    for (size_t f = 0; f < deal.tokens.size(); ++f) {
      deal.tokens[f] += span->tokens_before[f][first + more] - span->tokens_before[f][first];
    }
  }
  const uint64_t end = sharding_.tail == Tail::kPad ? RoundUp(count, sharding_.world_size) : count;
  for (uint64_t place = sharding_.rank; place < end; place += sharding_.world_size) {
    const Units* part = step.data();
    uint64_t unit = place % count;
    for (; unit >= part->count; ++part) unit -= part->count;
    const std::span<const Item> items = part->span->Unit(part->first + unit);
    deal.items.insert(deal.items.end(), items.begin(), items.end());
    deal.starts.push_back(deal.items.size());
    deal.valid_units += place < count ? 1 : 0;
  }
  deal.step.samples = deal.items.size();
  deal.step.valid = deal.starts[deal.valid_units];
}

}  // namespace shardfeed::server
