#include "server/stream/mixture_plan.h"

#include <algorithm>
#include <numeric>

#include "common/status.h"
#include "server/base/damage.h"
#include "server/base/weak_map.h"
#include "server/plan/permutation.h"
#include "server/stream/request.h"

namespace shardfeed::server {

MixturePlan::MixturePlan(Selection selection, std::vector<std::shared_ptr<SharedOrder>> orders, MixtureOrder mixture,
                         LengthPolicy policy, uint64_t seed, const Resources& resources)
    : selection_(std::move(selection)),
      orders_(std::move(orders)),
      mixture_(std::move(mixture)),
      policy_(std::move(policy)),
      seed_(seed) {
  constexpr uint64_t kMostKept = 256;
  constexpr uint64_t kKeptTextBytes = 256 << 20;  // Its ids take about as much, in the cache folder.
  constexpr uint64_t kBesideEncodedSample = 64;
  if (!policy_.is_by_spans()) return;
  const uint64_t samples = std::min(mixture_.epoch_samples(), policy_.span_samples());
  const uint64_t span_bytes =
      samples * (sizeof(Item) + sizeof(uint64_t) + (policy_.is_lazy() ? kBesideEncodedSample : 0));
  uint64_t fitting = resources.budget.total() / 128 / span_bytes;
  for (const Selection::Source& source : selection_.sources) {
    for (const ViewField& field : source.view->fields()) {
      if (field.encoder != nullptr) {
        fitting = std::min(fitting, kKeptTextBytes / samples / (field.field->mean_length + 1));
      }
    }
  }
  most_kept_ = std::clamp<uint64_t>(fitting, 2, std::min(kMostKept, 2 * spans()));
  span_room_.bytes = (most_kept_ + 2) * span_bytes + (policy_.is_lazy() ? EncodedSamples::WorkingBytes(resources) : 0);
}

uint64_t MixturePlan::Reader::IdAt(uint64_t epoch, uint64_t position) {
  if (!plan_.selection_.is_mixture()) return sources_[0].IdAt({epoch, position});
  const std::pair stretch(epoch, position / MixtureOrder::kStretch);
  if (draws_.empty() || stretch != stretch_) draws_ = plan_.mixture_.Stretch(epoch, stretch.second);
  stretch_ = stretch;
  const auto [source, at] = draws_[position % MixtureOrder::kStretch];
  return plan_.selection_.sources[source].first_id + sources_[source].IdAt(at);
}

void MixturePlan::Reader::ToIds(uint64_t epoch, std::span<uint64_t> positions) {
  if (!plan_.selection_.is_mixture()) return sources_[0].ToIds(epoch, positions);
  for (uint64_t& each : positions) each = IdAt(epoch, each);
}

IdRange MixturePlan::PositionsOf(IdRange spans) const {
  const uint64_t first = spans.first * policy_.span_samples();
  return {first, std::min(spans.count * policy_.span_samples(), mixture_.epoch_samples() - first)};
}

absl::StatusOr<PlannedSpan> MixturePlan::Plan(uint64_t epoch, uint64_t number, Reader& reader, Encode encode) {
  const IdRange positions = PositionsOf({number, 1});
  std::vector<uint64_t> drawn(positions.count);
  std::iota(drawn.begin(), drawn.end(), positions.first);
  reader.ToIds(epoch, drawn);
  PlannedSpan span;
  if (policy_.is_lazy()) {
    std::lock_guard lock(encoding_mutex_);
    SF_ASSIGN_OR_RETURN(span.encoded, encode(epoch, positions, drawn));
  }

  std::vector<uint64_t> ids;
  std::vector<std::vector<uint64_t>> lengths(policy_.fields().size());
  std::vector<uint64_t> own(lengths.size());
  std::vector<Piece> scratch;
  for (const uint64_t id : drawn) {
    if (absl::Status fault = span.encoded.Measure(selection_, policy_, id, own, scratch); !fault.ok()) {
      span.bad.push_back({id, std::move(fault)});
      continue;
    }
    const absl::StatusOr<bool> is_kept = policy_.is_lazy() ? policy_.Keeps(selection_.lead(), id, own) : true;
    if (!is_kept.ok()) return MarkLasting(is_kept.status(), false);
    if (!*is_kept) continue;
    ids.push_back(id);
    for (size_t f = 0; f < lengths.size(); ++f) lengths[f].push_back(policy_.Taken(f, own[f]));
  }
  span.left_out = drawn.size() - ids.size();

  const Batching& batching = policy_.batching();
  const uint64_t key = DeriveKey({seed_, epoch, kSpanKey, number});
  static_cast<Span&>(span) = batching.pack         ? Pack(ids, lengths[0], *batching.pack, key)
                             : batching.max_tokens ? CutByBudget(ids, lengths, policy_.budget(), key)
                                                   : InOrder(ids, lengths);
  if (selection_.lead().fields()[policy_.fields()[0]].labels != nullptr) CountLearnt(span);
  return span;
}

void MixturePlan::CountLearnt(PlannedSpan& span) const {
  const size_t field = policy_.fields()[0];
  std::vector<uint64_t>& learnt = span.tokens_before.emplace_back(1);
  std::vector<uint64_t> lengths(policy_.fields().size());
  std::vector<Piece> scratch;
  for (size_t unit = 0; unit < span.units(); ++unit) {
    learnt.push_back(learnt.back());
    for (Item item : span.Unit(unit)) {
      if (!policy_.batching().pack && span.encoded.Measure(selection_, policy_, item.id, lengths, scratch).ok()) {
        item.length = policy_.Taken(0, lengths[0]);
      }
      learnt.back() += std::max<uint64_t>(1, item.length) - 1;
      const ViewField& own = selection_.sources[selection_.SourceOf(item.id)].view->fields()[field];
      if (own.encoder == nullptr || own.assistant_mask == nullptr) continue;
      const std::span<const int32_t> ids = span.encoded.Row(item.id, 0);
      const uint64_t end = std::min(item.offset + item.length, policy_.Taken(0, ids.size()) - policy_.end_tokens());
      for (uint64_t i = item.offset + 1; i < end; ++i) learnt.back() -= ids[i] < 0 ? 1 : 0;
    }
  }
}

absl::StatusOr<std::shared_ptr<const PlannedSpan>> MixturePlan::GetSpan(uint64_t epoch, uint64_t number, Reader& reader,
                                                                        Encode encode) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Slot> slot =
      FindOrMake(slots_, {epoch, number}, [this] { return kept_.emplace_back(std::make_shared<Slot>()); });
  if (kept_.size() > most_kept_) kept_.pop_front();
  lock.unlock();
  std::lock_guard planning(slot->mutex);
  if (!slot->span.ok()) slot->span = Plan(epoch, number, reader, encode);
  SF_RETURN_IF_ERROR(slot->span.status());
  return std::shared_ptr<const PlannedSpan>(slot, &*slot->span);
}

absl::StatusOr<uint64_t> MixturePlan::CountUnits(uint64_t epoch, ThreadPool& threads,
                                                 absl::FunctionRef<bool()> is_wanted, Encode encode) {
  std::lock_guard lock(count_mutex_);  // All ranks ask at once, and one counts.
  if (counted_ && counted_->first == epoch) return counted_->second;
  Reader keeper(*this);  // So that each span does not build the order's tables anew.
  for (uint64_t position = 0; position < std::min(MixtureOrder::kStretch, mixture_.epoch_samples()); ++position) {
    keeper.IdAt(epoch, position);
  }
  std::atomic<uint64_t> units = 0;
  std::mutex asking;
  ThreadPool alone(0);  // Encoding a span takes the threads.
  SF_RETURN_IF_ERROR((policy_.is_lazy() ? alone : threads).ForEach(spans(), [&](size_t number) {
    if (std::lock_guard one(asking); !is_wanted()) return ClientLeft();
    Reader reader(*this);
    SF_ASSIGN_OR_RETURN(const PlannedSpan span, Plan(epoch, number, reader, encode));
    units += span.units();
    return absl::OkStatus();
  }));
  counted_.emplace(epoch, units);
  return counted_->second;
}

}  // namespace shardfeed::server
