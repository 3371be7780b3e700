#include "server/stream/mixture_source.h"

#include <algorithm>
#include <array>

#include "common/status.h"
#include "server/base/hash.h"
#include "server/batch/packed_tensors.h"
#include "server/stream/request.h"

namespace shardfeed::server {
namespace {

// The steps in which a source's remote data is asked for.
constexpr uint64_t kPrefetchStep = 256;

}  // namespace

MixtureSource::SourceReader::SourceReader(const Resources& resources, const std::shared_ptr<const ResolvedView>& view,
                                          const std::shared_ptr<SharedOrder>& order, const Extent& extent,
                                          const Company& company)
    : view(view),
      order(order),
      identity(StableHash().AddNumber(view->Identity()).AddNumber(view->dataset().files_version()).value()),
      schedule(*Schedule::Create(order->spec().range.count, order->spec().settings.lanes,
                                 {0, 1, kPrefetchStep, Tail::kUneven}, extent)),
      read_ahead(resources, view, order, schedule, company.team),
      gatherer(resources, view) {}

void MixtureSource::SourceReader::MoveTo(const MixtureOrder::Reach& reach) {
  if (prefetcher) gatherer.NoteMisses();
  if (reach.count == 0 || std::exchange(claimed, reach) == reach) return;
  if (!prefetcher && view->dataset().prefetch_room() > 0) {
    prefetcher.emplace(view, order, schedule, 1);
  }
  if (prefetcher) prefetcher->Advance(schedule.BatchAt(reach.first));
  pass = order->GetEpoch(reach.first.epoch);
  gatherer.SetMeter(pass->meter);
  read_ahead.ClaimReach(reach.first, reach.count);
}

MixtureSource::MixtureSource(Selection selection, LengthPolicy policy, std::shared_ptr<MixturePlan> mixture_plan,
                             const std::optional<Schedule>& schedule, const Sharding& sharding)
    : selection_(std::move(selection)),
      policy_(std::move(policy)),
      mixture_plan_(std::move(mixture_plan)),
      schedule_(schedule),
      sharding_(sharding),
      reader_(*mixture_plan_) {}

absl::StatusOr<std::unique_ptr<MixtureSource>> MixtureSource::Start(
    const Resources& resources, Selection selection, LengthPolicy policy, std::shared_ptr<MixturePlan> mixture_plan,
    const std::optional<Schedule>& schedule, const Sharding& sharding, const Extent& extent, const Company& company,
    std::function<bool()> is_wanted) {
  std::unique_ptr<MixtureSource> made(
      new MixtureSource(std::move(selection), std::move(policy), std::move(mixture_plan), schedule, sharding));
  MixtureSource& self = *made;
  if (!schedule) {
    const auto plan = [&self, is_wanted = std::move(is_wanted)](
                          uint64_t epoch, uint64_t span) -> absl::StatusOr<std::shared_ptr<const Span>> {
      if (!is_wanted()) return ClientLeft();
      return self.mixture_plan_->GetSpan(epoch, span, self.reader_);
    };
    self.walk_.emplace(self.mixture_plan_->spans(), plan, sharding, extent);
  }
  self.next_ = self.NextDeal();
  SF_RETURN_IF_ERROR(self.next_.status());
  if (!*self.next_) return nullptr;

  const MixtureOrder& mixture = self.mixture_plan_->mixture();
  const std::vector<MixtureOrder::Reach> first = self.ReachOf(**self.next_);
  const std::vector<MixtureOrder::Reach> end = mixture.ReachOf(extent.origin.epoch + extent.epochs, {});
  for (size_t s = 0; s < first.size(); ++s) {
    const uint64_t passes = end[s].first.epoch + (end[s].first.position > 0 ? 1 : 0) - first[s].first.epoch;
    const Extent own{first[s].first, std::clamp<uint64_t>(passes, 1, uint64_t{1} << 32)};
    SourceReader& source = self.sources_.emplace_back(resources, self.selection_.sources[s].view,
                                                      self.mixture_plan_->order(s), own, company);
    if (!schedule) source.read_ahead.ExpectReaches(first[s].count);
    source.pass = source.order->GetEpoch(own.origin.epoch);
  }
  return made;
}

absl::StatusOr<std::optional<Deal>> MixtureSource::NextDeal() {
  if (walk_) return walk_->Next();
  if (dealt_ == schedule_->batches()) return std::nullopt;
  return Deal{.step = (*schedule_)[dealt_++]};  // Its items are found once the stream's memory has been reserved.
}

std::vector<MixtureOrder::Reach> MixtureSource::ReachOf(const Deal& deal) const {
  if (walk_) return mixture_plan_->mixture().ReachOf(deal.step.epoch, mixture_plan_->PositionsOf(deal.spans));
  const uint64_t first = std::min(deal.step.first_position, mixture_plan_->mixture().epoch_samples() - 1);
  return mixture_plan_->mixture().ReachOf(deal.step.epoch, {first, (deal.step.samples - 1) * sharding_.world_size + 1});
}

BatchBounds MixtureSource::bounds() const {
  const Batching& batching = policy_.batching();
  BatchBounds all;
  for (const Selection::Source& source : selection_.sources) {
    uint64_t shortest = std::max<uint64_t>(1, batching.min_length.value_or(0));
    uint64_t most_cut = 0;
    for (size_t f = 0; f < policy_.fields().size(); ++f) {
      const ViewField& field = source.view->fields()[policy_.fields()[f]];
      shortest = std::min(std::max(shortest, field.shortest()), policy_.Room(f));
      if (policy_.cuts() && field.shape[0].most > policy_.Room(f)) most_cut = 2 * sharding_.batch_size;
    }
    BatchBounds own;
    if (batching.pack) {
      // The ends of samples that are split can be any number.
      const bool has_short = shortest == 1 || batching.overlong == Overlong::kSplit;
      const uint64_t in_row = has_short ? kMostSegmentsInRow : std::min(kMostSegmentsInRow, *batching.pack / shortest);
      const uint64_t in_epoch = mixture_plan_->mixture().epoch_samples() + sharding_.batch_size;
      own = BoundBatch(*source.view, std::min(SaturatingMultiply(sharding_.batch_size, in_row), in_epoch),
                       sharding_.batch_size * *batching.pack, most_cut);
    } else if (batching.max_tokens) {
      const uint64_t samples = std::min(
          {policy_.budget().most_samples, *batching.max_tokens / shortest, mixture_plan_->PositionsOf({0, 1}).count});
      own = BoundBatch(*source.view, samples, batching.max_tokens, most_cut);
    } else {
      own = BoundBatch(*source.view, schedule_->largest_batch());
    }
    all.Widen(own);
  }
  return all;
}

std::vector<SharedRoom*> MixtureSource::Rooms() const {
  std::vector<SharedRoom*> rooms = {&mixture_plan_->span_room()};
  for (const SourceReader& source : sources_) {
    const std::vector<SharedRoom*> own = source.read_ahead.Rooms();
    rooms.insert(rooms.end(), own.begin(), own.end());
  }
  return rooms;
}

bool MixtureSource::works_by_batch() const {
  return std::any_of(sources_.begin(), sources_.end(),
                     [](const SourceReader& source) { return source.read_ahead.works_by_batch(); });
}

void MixtureSource::PlanAhead(uint64_t batches) {
  for (; planned_.size() <= batches && next_.ok() && *next_; next_ = NextDeal()) {
    planned_.push_back(Plan(**std::move(next_)));
  }
}

MixtureSource::Planned MixtureSource::Plan(Deal deal) {
  for (uint64_t i = 0; schedule_ && i < deal.step.samples; ++i) {
    deal.items.push_back({reader_.IdAt(deal.step.epoch, schedule_->Position(deal.step, i))});
  }
  Planned planned{std::move(deal)};
  const std::vector<Item>& items = planned.deal.items;
  std::vector<uint64_t> ids(items.size());
  std::transform(items.begin(), items.end(), ids.begin(), [](const Item& item) { return item.id; });
  planned.parts = BatchParts::Sort(selection_, ids, [&](size_t source) -> Gatherer& {
    return sources_[planned.sources.emplace_back(source)].gatherer;
  });
  for (size_t f = 0; f < policy_.fields().size() && policy_.cuts(); ++f) {
    std::vector<std::vector<Run>> cuts(planned.sources.size());
    for (size_t i = 0; i < items.size(); ++i) {
      const bool is_split = policy_.batching().overlong == Overlong::kSplit;
      cuts[planned.parts.part_of[i]].push_back(is_split ? Run{items[i].offset, items[i].length}
                                                        : Run{0, policy_.Room(f)});
    }
    for (size_t p = 0; p < cuts.size(); ++p) {
      auto& [gatherer, plan] = planned.parts.parts[p];
      const uint64_t identity =
          StableHash()
              .AddNumbers(std::array{sources_[planned.sources[p]].identity, *policy_.batching_hash(), f})
              .value();
      plan.Cut(gatherer->view(), policy_.fields()[f], std::move(cuts[p]), identity);
    }
  }
  Claim(planned);
  return planned;
}

void MixtureSource::Claim(Planned& planned) {
  for (size_t p = 0; p < planned.sources.size(); ++p) {
    SourceReader& source = sources_[planned.sources[p]];
    const Claims claims = source.read_ahead.ClaimBatch(planned.parts.parts[p].plan, *source.pass);
    planned.claims.insert(planned.claims.end(), claims.begin(), claims.end());
  }
}

void MixtureSource::Pause() {
  for (SourceReader& source : sources_) {
    source.read_ahead.Pause();
    source.claimed.reset();
  }
  for (Planned& later : planned_) later.claims.clear();
}

void MixtureSource::Resume() {
  for (Planned& later : planned_) Claim(later);
}

absl::StatusOr<ReadyBatch> MixtureSource::Read(BatchQueue& queue, Shares::Seat& seat, absl::FunctionRef<bool()>) {
  if (planned_.empty()) return next_.status();
  Planned planned = std::move(planned_.front());
  planned_.pop_front();
  const Deal& deal = planned.deal;
  const std::vector<MixtureOrder::Reach> reach = ReachOf(deal);
  for (size_t s = 0; s < reach.size(); ++s) sources_[s].MoveTo(reach[s]);

  const Batching& batching = policy_.batching();
  const PackedRows rows{deal, batching.pack.value_or(0), batching.end_token};
  if (batching.pack) planned.parts.packed = &rows;
  std::lock_guard turn(seat);
  SF_ASSIGN_OR_RETURN(ReadyBatch batch, queue.Fill(planned.parts, deal.step));
  for (const Item& item : deal.items) batch.ids.push_back(item.id);
  batch.first_ids = selection_.FirstIds();
  for (size_t f = 0; f < policy_.fields().size() && walk_; ++f) {
    for (TensorPlace& tensor : batch.tensors) {
      if (tensor.name == selection_.lead().fields()[policy_.fields()[f]].name) {
        tensor.step_tokens = deal.tokens[batching.pack ? 0 : f];
      }
    }
  }
  for (const SourceReader& source : sources_) {
    batch.decodes_per_chunk = std::max(batch.decodes_per_chunk, source.pass->meter->DecodesPerUnit());
  }
  batch.is_last = planned_.empty() && next_.ok() && !*next_;
  return batch;
}

}  // namespace shardfeed::server
