#include "server/stream/batch_source.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/base/hash.h"
#include "server/plan/permutation.h"
#include "server/stream/bad_samples.h"
#include "server/stream/request.h"

namespace shardfeed::server {

BatchSource::BatchSource(const Resources& resources, Selection selection, LengthPolicy policy,
                         std::shared_ptr<MixturePlan> plan, Assignment assignment)
    : resources_(resources.For(selection)),
      selection_(std::move(selection)),
      policy_(std::move(policy)),
      plan_(std::move(plan)),
      assignment_(std::move(assignment)),
      reader_(*plan_) {}

absl::Status BatchSource::OpenSources() {
  const Cursor& origin = assignment_.extent.origin;
  if (origin.span >= plan_->spans()) return PastTheEnd();
  return AddSources(plan_->mixture().ReachOf(origin.epoch, plan_->PositionsOf({origin.span, 1})));
}

absl::StatusOr<uint64_t> BatchSource::CountUnits() {
  return plan_->CountUnits(assignment_.extent.origin.epoch, resources_.threads, assignment_.is_wanted,
                           std::bind_front(&BatchSource::Encode, this));
}

absl::StatusOr<bool> BatchSource::Begin() {
  if (!schedule_) {
    walk_.emplace(plan_->spans(), std::bind_front(&BatchSource::GetSpan, this), sharding_, assignment_.extent,
                  policy_.is_lazy());
  }
  next_ = NextDeal();
  SF_RETURN_IF_ERROR(next_.status());
  if (*next_ && sources_.empty()) SF_RETURN_IF_ERROR(AddSources(ReachOf(**next_)));
  return next_->has_value();
}

absl::StatusOr<EncodedSamples> BatchSource::Encode(uint64_t epoch, IdRange positions, std::vector<uint64_t> ids) {
  EncodedSamples::Job job{resources_, selection_, policy_, assignment_.is_wanted};
  const std::vector<MixtureOrder::Reach> reach = plan_->mixture().ReachOf(epoch, positions);
  for (size_t s = 0; s < reach.size(); ++s) {
    sources_[s].MoveTo(reach[s]);
    job.meters.push_back(sources_[s].meter());
  }
  return EncodedSamples::Make(job, std::move(ids));
}

absl::StatusOr<std::shared_ptr<const Span>> BatchSource::GetSpan(uint64_t epoch, uint64_t number) {
  if (!assignment_.is_wanted()) return ClientLeft();
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const PlannedSpan> span,
                      plan_->GetSpan(epoch, number, reader_, std::bind_front(&BatchSource::Encode, this)));
  if (epoch != reached_.epoch) reached_ = {epoch};
  if (number < reached_.end) return span;
  reached_ = {epoch, number + 1, reached_.left_out + span->left_out, reached_.bad + span->bad.size()};
  unmeasured_.insert(unmeasured_.end(), span->bad.begin(), span->bad.end());
  // No batch may ever come to carry them, if all are bad.
  if (reached_.bad <= assignment_.max_bad_samples) return span;
  const absl::Status& fault = span->bad[0].fault;
  const absl::string_view way_out =
      fault.message().substr(std::min(fault.message().size(), fault.message().rfind("; ")));
  return MarkLasting({fault.code(), absl::StrCat(DescribeBadSample(selection_, span->bad[0]), way_out,
                                                 ", or raise --max-bad-samples to ", reached_.bad, " or more")},
                     false);
}

absl::Status BatchSource::AddSources(const std::vector<MixtureOrder::Reach>& first) {
  constexpr uint64_t kPrefetchStep = 256;
  const Extent& extent = assignment_.extent;
  const Company& company = assignment_.company;
  if (reads_own_share()) {
    return sources_.emplace_back(resources_, selection_.sources[0].view, plan_->order(0), *schedule_, company).Begin();
  }
  const std::vector<MixtureOrder::Reach> end = plan_->mixture().ReachOf(extent.origin.epoch + extent.epochs, {});
  std::vector<std::shared_ptr<const Epoch>> passes(first.size());
  std::mutex asking;
  SF_RETURN_IF_ERROR(resources_.threads.ForEach(first.size(), [&](size_t s) {
    if (std::lock_guard one(asking); !assignment_.is_wanted()) return ClientLeft();
    passes[s] = plan_->order(s)->GetEpoch(first[s].first.epoch);
    return absl::OkStatus();
  }));
  for (size_t s = 0; s < first.size(); ++s) {
    const uint64_t count = end[s].first.epoch + (end[s].first.position > 0 ? 1 : 0) - first[s].first.epoch;
    const Extent own{first[s].first, std::clamp<uint64_t>(count, 1, uint64_t{1} << 32)};
    const OrderSpec& spec = plan_->order(s)->spec();
    SF_ASSIGN_OR_RETURN(const Schedule lone_rank, Schedule::Create(spec.range.count, spec.settings.lanes,
                                                                   {0, 1, kPrefetchStep, Tail::kUneven}, own));
    SourceReader& source = sources_.emplace_back(resources_, selection_.sources[s].view, plan_->order(s), lone_rank,
                                                 Company{company.team});
    if (!schedule_) {
      source.read_ahead().ExpectReaches(phases().hash() == 0 ? first[s].count : plan_->PositionsOf({0, 1}).count);
    }
    SF_RETURN_IF_ERROR(selection_.is_mixture() ? About("dataset " + Quoted(selection_.sources[s].name), source.Begin())
                                               : source.Begin());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Deal>> BatchSource::NextDeal() {
  if (walk_) return walk_->Next();
  if (dealt_ == schedule_->batches()) return std::nullopt;
  return Deal{.step = (*schedule_)[dealt_++]};  // Its ids are found once the stream's memory has been reserved.
}

std::vector<MixtureOrder::Reach> BatchSource::ReachOf(const Deal& deal) const {
  if (walk_) return plan_->mixture().ReachOf(deal.step.epoch, plan_->PositionsOf(deal.spans));
  const uint64_t first = std::min(deal.step.first_position, plan_->mixture().epoch_samples() - 1);
  return plan_->mixture().ReachOf(deal.step.epoch, {first, (deal.step.samples - 1) * sharding_.world_size + 1});
}

BatchBounds BatchSource::bounds() const {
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
      const uint64_t in_epoch = plan_->mixture().epoch_samples() + sharding_.batch_size;
      own = BoundBatch(*source.view, std::min(SaturatingMultiply(sharding_.batch_size, in_row), in_epoch),
                       sharding_.batch_size * *batching.pack, most_cut);
    } else if (batching.max_tokens) {
      const uint64_t samples =
          std::min({policy_.budget().most_samples, *batching.max_tokens / shortest, plan_->PositionsOf({0, 1}).count});
      own = BoundBatch(*source.view, samples, batching.max_tokens, most_cut);
    } else {
      own = BoundBatch(*source.view, schedule_ ? schedule_->largest_batch()
                                               : std::min(sharding_.batch_size, plan_->mixture().epoch_samples()));
    }
    all.Widen(own);
  }
  return all;
}

std::vector<SharedRoom*> BatchSource::Rooms() const {
  std::vector<SharedRoom*> rooms = {&plan_->span_room()};
  for (const SourceReader& source : sources_) {
    const std::vector<SharedRoom*> own = source.read_ahead().Rooms();
    rooms.insert(rooms.end(), own.begin(), own.end());
  }
  return rooms;
}

bool BatchSource::works_by_batch() const {
  return std::any_of(sources_.begin(), sources_.end(),
                     [](const SourceReader& source) { return source.read_ahead().works_by_batch(); });
}

void BatchSource::PlanAhead(uint64_t batches) {
  if (reads_own_share()) sources_[0].Prefetch(taken_);
  for (; planned_.size() <= batches && next_.ok() && *next_; next_ = NextDeal()) {
    planned_.push_back(Plan(**std::move(next_)));
  }
}

// Each stands for a place in the order, and is below 2^53 so that JSON keeps it.
std::vector<uint64_t> BatchSource::PlacesOf(const Deal& deal) const {
  std::vector<uint64_t> draws;
  for (size_t i = 0; schedule_ && i < deal.step.samples; ++i) draws.push_back(schedule_->Position(deal.step, i));
  for (size_t unit = 0; unit + 1 < deal.starts.size(); ++unit) {
    const uint64_t position = deal.step.first_position + unit * sharding_.world_size;
    for (size_t i = deal.starts[unit]; i < deal.starts[unit + 1]; ++i) {
      draws.push_back(DeriveKey({position, i - deal.starts[unit]}) >> 11);
    }
  }
  return draws;
}

std::vector<uint64_t> BatchSource::DrawsOf(const Deal& deal) const {
  return selection_.weighting ? PlacesOf(deal) : std::vector<uint64_t>();
}

// Runs are repeated by these. Where a sample may come several times in an epoch, its place tells those apart.
std::vector<uint64_t> BatchSource::SeedsOf(const Deal& deal, std::span<const uint64_t> ids) const {
  if (!selection_.lead().has_pictures()) return {};
  std::vector<uint64_t> seeds = selection_.is_mixture() ? PlacesOf(deal) : DrawsOf(deal);
  seeds.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) seeds[i] = DeriveKey({plan_->seed(), deal.step.epoch, ids[i], seeds[i]});
  return seeds;
}

PlannedBatch BatchSource::Plan(Deal deal) {
  std::vector<uint64_t> ids(schedule_ ? deal.step.samples : deal.items.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    ids[i] = schedule_ ? schedule_->Position(deal.step, i) : deal.items[i].id;
  }
  if (schedule_) reader_.ToIds(deal.step.epoch, ids);
  PlannedBatch planned{std::move(deal)};
  planned.parts = BatchParts::Sort(selection_, ids, [&](size_t source) -> Gatherer& {
    return sources_[planned.sources.emplace_back(source)].gatherer(0);
  });
  planned.parts.seeds = SeedsOf(planned.deal, ids);
  planned.ids = std::move(ids);
  planned.parts.valid = planned.deal.step.valid;
  planned.left_out = reached_.left_out;
  planned.unmeasured = std::exchange(unmeasured_, {});
  Shape(planned.deal, planned.deal.items, planned.sources, planned.parts);
  Claim(planned);
  return planned;
}

void BatchSource::Shape(const Deal& deal, std::span<const Item> items, std::span<const size_t> sources,
                        BatchParts& parts) const {
  if (policy_.is_lazy()) Supply(deal, parts, sources);
  if (policy_.cuts()) Cut(items, sources, parts);
}

void BatchSource::Supply(const Deal& deal, BatchParts& parts, std::span<const size_t> sources) const {
  const auto row_of = [&](uint64_t id, size_t field) {
    const auto encoded = [](const std::shared_ptr<const Span>& span) -> auto& {
      return static_cast<const PlannedSpan&>(*span).encoded;
    };
    return encoded(*std::ranges::find_if(deal.held,
                                         [&](const auto& span) { return span->units() > 0 && encoded(span).Has(id); }))
        .Row(id, field);
  };
  for (size_t p = 0; p < sources.size(); ++p) {
    const Selection::Source& source = selection_.sources[sources[p]];
    BatchPlan& plan = parts.parts[p].plan;
    for (size_t f = 0; f < policy_.fields().size(); ++f) {
      if (source.view->fields()[policy_.fields()[f]].encoder == nullptr) continue;
      std::vector<std::span<const int32_t>> rows;
      rows.reserve(plan.ids.size());
      for (const uint64_t id : plan.ids) rows.push_back(row_of(source.first_id + id, f));
      plan.Supply(policy_.fields()[f], std::move(rows));
    }
  }
}

void BatchSource::Cut(std::span<const Item> items, std::span<const size_t> sources, BatchParts& parts) const {
  const bool is_split = policy_.batching().overlong == Overlong::kSplit;
  for (size_t f = 0; f < policy_.fields().size(); ++f) {
    std::vector<std::vector<Run>> cuts(sources.size());
    for (size_t i = 0; i < items.size(); ++i) {
      cuts[parts.PartOf(i)].push_back(is_split ? Run{items[i].offset, items[i].length} : Run{0, policy_.Room(f)});
    }
    for (size_t p = 0; p < cuts.size(); ++p) {
      auto& [gatherer, plan] = parts.parts[p];
      const std::array inputs = {sources_[sources[p]].identity(), *policy_.batching_hash(), f};
      plan.Cut(gatherer->view(), policy_.fields()[f], std::move(cuts[p]), StableHash().AddNumbers(inputs).value());
    }
  }
}

void BatchSource::Claim(PlannedBatch& planned) {
  const std::optional<uint64_t> epoch = reads_own_share() ? std::optional(planned.deal.step.epoch) : std::nullopt;
  for (size_t p = 0; p < planned.sources.size(); ++p) {
    const Claims claims = sources_[planned.sources[p]].ClaimBatch(planned.parts.parts[p].plan, epoch);
    planned.claims.insert(planned.claims.end(), claims.begin(), claims.end());
  }
}

void BatchSource::Pause() {
  for (SourceReader& source : sources_) source.Pause();
  for (PlannedBatch& later : planned_) later.claims.clear();
}

void BatchSource::Resume() {
  for (PlannedBatch& later : planned_) Claim(later);
}

absl::StatusOr<PlannedBatch> BatchSource::Take(size_t worker, absl::FunctionRef<bool()> can_wait) {
  if (planned_.empty()) return next_.status();
  PlannedBatch planned = std::move(planned_.front());
  planned_.pop_front();
  ++taken_;
  planned.is_last = planned_.empty() && next_.ok() && !*next_;
  if (reads_own_share()) {
    const Claims earlier_pools = sources_[0].Enter(planned.deal.step, can_wait);
    planned.claims.insert(planned.claims.end(), earlier_pools.begin(), earlier_pools.end());
  } else {
    const std::vector<MixtureOrder::Reach> reach = ReachOf(planned.deal);
    for (size_t s = 0; s < reach.size(); ++s) {
      sources_[s].MoveTo(reach[s]);
      const auto size = static_cast<double>(plan_->order(s)->spec().range.count);
      planned.passes.push_back(static_cast<double>(reach[s].first.epoch) +
                               static_cast<double>(reach[s].first.position + reach[s].count) / size);
    }
  }
  for (size_t p = 0; p < planned.sources.size(); ++p) {
    planned.parts.parts[p].gatherer = &sources_[planned.sources[p]].gatherer(worker);
  }
  return planned;
}

// Of some of the batch's samples, which may repeat.
BatchParts BatchSource::PartsOf(const PlannedBatch& planned, std::span<const size_t> samples) const {
  std::vector<uint64_t> ids;
  std::vector<Item> items;
  for (const size_t i : samples) {
    ids.push_back(planned.ids[i]);
    if (policy_.cuts()) items.push_back(planned.deal.items[i]);
  }
  std::vector<size_t> sources;
  BatchParts parts = BatchParts::Sort(selection_, ids, [&](size_t source) -> Gatherer& {
    return *planned.parts
                .parts[std::ranges::find(planned.sources, sources.emplace_back(source)) - planned.sources.begin()]
                .gatherer;
  });
  for (size_t i = 0; i < samples.size() && !planned.parts.seeds.empty(); ++i) {
    parts.seeds.push_back(planned.parts.seeds[samples[i]]);
  }
  Shape(planned.deal, items, sources, parts);
  return parts;
}

// The bad samples go to the end, and take the values of the first that is sound.
absl::StatusOr<ReadyBatch> BatchSource::FillAroundBad(const PlannedBatch& planned, BatchQueue& queue,
                                                      bool may_borrow) const {
  const Deal& deal = planned.deal;
  SF_ASSIGN_OR_RETURN(const std::vector<absl::Status> faults,
                      FindFaults(planned.ids.size(), [&](std::span<const size_t> some) {
                        return queue.Fill(PartsOf(planned, some), deal.step, may_borrow).status();
                      }));
  PackedRows rows{deal, policy_.batching().pack.value_or(0), policy_.batching().end_token};
  for (const absl::Status& fault : faults) rows.is_bad.push_back(!fault.ok());
  std::vector<size_t> order(faults.size());
  std::iota(order.begin(), order.end(), 0);
  const auto sound =
      std::stable_partition(order.begin(), order.end(), [&](size_t i) { return faults[i].ok(); }) - order.begin();

  std::vector<size_t> read = order;
  std::fill(read.begin() + sound, read.end(), order[0]);
  BatchParts parts = PartsOf(planned, read);
  parts.is_blank = sound == 0;
  parts.valid = std::count_if(order.begin(), order.begin() + sound, [&](size_t i) { return i < deal.step.valid; });
  parts.lengths = planned.parts.lengths;
  if (policy_.batching().pack) parts.packed = &rows;
  SF_ASSIGN_OR_RETURN(ReadyBatch batch, queue.Fill(parts, deal.step, may_borrow));
  const std::vector<uint64_t> draws = DrawsOf(deal);
  for (const size_t i : order) {
    if (!draws.empty()) batch.draws.push_back(draws[i]);
    batch.ids.push_back(planned.ids[i]);
    if (!faults[i].ok() && i < deal.step.valid) batch.bad.push_back({planned.ids[i], faults[i]});
  }
  batch.step.valid -= batch.bad.size();
  return batch;
}

// `lengths` is by sample, or empty.
void BatchSource::CountTokens(const PlannedBatch& planned, std::span<const uint64_t> lengths, ReadyBatch& batch) const {
  const ResolvedView& lead = selection_.lead();
  for (size_t f = 0; f < policy_.fields().size() && walk_; ++f) {
    const ViewField& field = lead.fields()[policy_.fields()[f]];
    for (TensorPlace& tensor : batch.tensors) {
      if (tensor.name == field.name) tensor.step_tokens = planned.deal.tokens[policy_.batching().pack ? 0 : f];
      if (field.labels != nullptr && tensor.name == lead.FinalName(kLabels)) {
        tensor.step_tokens = planned.deal.tokens.back();
      }
    }
  }
  if (!selection_.is_mixture()) return;
  for (size_t i = 0; i < batch.step.valid; ++i) {
    const size_t source = selection_.SourceOf(batch.ids[i]);
    batch.sources[source].Add({1, lengths.empty() ? 0 : lengths[i], planned.passes[source]});
  }
  // A sample that is split counts once.
  for (size_t i = 0; i < planned.deal.step.valid && policy_.batching().pack; ++i) {
    const Item& item = planned.deal.items[i];
    if (const auto use = batch.sources.find(selection_.SourceOf(item.id));
        item.offset > 0 && use != batch.sources.end() && use->second.samples > 0) {
      --use->second.samples;
    }
  }
}

absl::StatusOr<ReadyBatch> BatchSource::Collate(PlannedBatch& planned, BatchQueue& queue, bool may_borrow,
                                                bool passes_over_bad) const {
  const Deal& deal = planned.deal;
  const Batching& batching = policy_.batching();
  const PackedRows rows{deal, batching.pack.value_or(0), batching.end_token};
  if (batching.pack) planned.parts.packed = &rows;
  std::vector<uint64_t> lengths;
  if (selection_.is_mixture()) planned.parts.lengths = &lengths;
  absl::StatusOr<ReadyBatch> filled = queue.Fill(planned.parts, deal.step, may_borrow);
  if (filled.ok()) {
    filled->ids = std::move(planned.ids);
    filled->draws = DrawsOf(deal);
  }
  // More may be damaged while the bad ones are being looked for.
  for (int tries = 0; tries < 3 && passes_over_bad && IsLastingDamage(filled.status()); ++tries) {
    filled = FillAroundBad(planned, queue, may_borrow);
  }
  SF_ASSIGN_OR_RETURN(ReadyBatch batch, std::move(filled));
  batch.first_ids = selection_.FirstIds();
  CountTokens(planned, lengths, batch);
  for (const size_t source : planned.sources) {
    batch.decodes_per_chunk = std::max(batch.decodes_per_chunk, sources_[source].DecodesPerUnit());
  }
  batch.is_last = planned.is_last;
  batch.left_out = planned.left_out;
  batch.bad.insert(batch.bad.end(), planned.unmeasured.begin(), planned.unmeasured.end());
  return batch;
}

}  // namespace shardfeed::server
