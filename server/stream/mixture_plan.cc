#include "server/stream/mixture_plan.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"
#include "server/base/weak_map.h"
#include "server/plan/permutation.h"
#include "server/stream/request.h"

namespace shardfeed::server {

MixturePlan::MixturePlan(Selection selection, std::vector<std::shared_ptr<SharedOrder>> orders, MixtureOrder mixture,
                         LengthPolicy policy, uint64_t seed, uint64_t spare_bytes)
    : selection_(std::move(selection)),
      orders_(std::move(orders)),
      mixture_(std::move(mixture)),
      policy_(std::move(policy)),
      seed_(seed) {
  constexpr uint64_t kMostKept = 256;
  if (!policy_.batching().is_by_spans()) return;
  const uint64_t span_bytes =
      std::min(mixture_.epoch_samples(), policy_.span_samples()) * (sizeof(Item) + sizeof(uint64_t));
  most_kept_ = std::clamp<uint64_t>(spare_bytes / span_bytes, 2, std::min(kMostKept, 2 * spans()));
  span_room_.bytes = (most_kept_ + 2) * span_bytes;
}

uint64_t MixturePlan::Reader::IdAt(uint64_t epoch, uint64_t position) {
  if (!plan_.selection_.is_mixture()) return sources_[0].IdAt({epoch, position});
  const std::pair stretch(epoch, position / MixtureOrder::kStretch);
  if (draws_.empty() || stretch != stretch_) draws_ = plan_.mixture_.Stretch(epoch, stretch.second);
  stretch_ = stretch;
  const auto [source, at] = draws_[position % MixtureOrder::kStretch];
  return plan_.selection_.sources[source].first_id + sources_[source].IdAt(at);
}

IdRange MixturePlan::PositionsOf(IdRange spans) const {
  const uint64_t first = spans.first * policy_.span_samples();
  return {first, std::min(spans.count * policy_.span_samples(), mixture_.epoch_samples() - first)};
}

absl::StatusOr<Span> MixturePlan::Plan(uint64_t epoch, uint64_t number, Reader& reader) const {
  const IdRange positions = PositionsOf({number, 1});
  const Batching& batching = policy_.batching();
  std::vector<uint64_t> ids;
  std::vector<std::vector<uint64_t>> lengths(policy_.fields().size());
  std::vector<Piece> scratch;
  for (uint64_t position = positions.first; position < positions.end(); ++position) {
    const uint64_t id = ids.emplace_back(reader.IdAt(epoch, position));
    const Selection::Source& source = selection_.sources[selection_.SourceOf(id)];
    for (size_t f = 0; f < lengths.size(); ++f) {
      const uint64_t length = source.view->LengthOf(policy_.fields()[f], id - source.first_id, scratch);
      lengths[f].push_back((batching.overlong == Overlong::kTruncate ? std::min(length, policy_.Room(f)) : length) +
                           policy_.end_tokens());
    }
  }
  const uint64_t key = DeriveKey({seed_, epoch, kSpanKey, number});
  return batching.pack ? Pack(ids, lengths[0], *batching.pack, key) : CutByBudget(ids, lengths, policy_.budget(), key);
}

absl::StatusOr<std::shared_ptr<const Span>> MixturePlan::GetSpan(uint64_t epoch, uint64_t number, Reader& reader) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Slot> slot =
      FindOrMake(slots_, {epoch, number}, [this] { return kept_.emplace_back(std::make_shared<Slot>()); });
  if (kept_.size() > most_kept_) kept_.pop_front();
  lock.unlock();
  std::call_once(slot->once, [&] { slot->span = Plan(epoch, number, reader); });
  SF_RETURN_IF_ERROR(slot->span.status());
  return std::shared_ptr<const Span>(slot, &*slot->span);
}

absl::StatusOr<uint64_t> MixturePlan::CountUnits(uint64_t epoch, ThreadPool& threads,
                                                 absl::FunctionRef<bool()> is_wanted) {
  std::lock_guard lock(count_mutex_);  // All ranks ask at once, and one counts.
  if (counted_ && counted_->first == epoch) return counted_->second;
  Reader keeper(*this);  // So that each span does not build the order's tables anew.
  for (uint64_t position = 0; position < std::min(MixtureOrder::kStretch, mixture_.epoch_samples()); ++position) {
    keeper.IdAt(epoch, position);
  }
  std::atomic<uint64_t> units = 0;
  std::mutex asking;
  SF_RETURN_IF_ERROR(threads.ForEach(spans(), [&](size_t number) {
    if (std::lock_guard one(asking); !is_wanted()) return ClientLeft();
    Reader reader(*this);
    SF_ASSIGN_OR_RETURN(const Span span, Plan(epoch, number, reader));
    units += span.units();
    return absl::OkStatus();
  }));
  counted_.emplace(epoch, units);
  return counted_->second;
}

}  // namespace shardfeed::server
