#include "server/stream/planner.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/base/weak_map.h"
#include "server/stream/mixture_phases.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kOpenEndedEpochs = uint64_t{1} << 32;

OrderHashes DataHashes(const ResolvedView& view) {
  OrderHashes hashes = view.samples().hashes();
  hashes[OrderInput::kFingerprint] = view.dataset().fingerprint();
  return hashes;
}

uint64_t DecodedBytes(const ResolvedView& view) {
  const IdRange all{0, view.samples().size()};
  return Blocks(view.samples().Segments(ShuffleSettings().shuffle_bytes), all, kSaturated).total_bytes();
}

}  // namespace

class Planner::Setup {
 public:
  Setup(Planner& planner, const StreamRequest& request, Selection selection, LengthPolicy policy,
        const std::function<bool()>& is_wanted)
      : planner_(planner),
        is_wanted_(is_wanted),
        request_(request),
        selection_(std::move(selection)),
        policy_(std::move(policy)),
        sharding_(request.sharding) {}

  absl::StatusOr<Plan> Run() && {
    plan_.batching = policy_.ToString();
    defaults_.settings = selection_.shuffle;
    if (policy_.filter_hash()) defaults_.hashes[OrderInput::kLengthFilter] = *policy_.filter_hash();
    if (policy_.batching_hash()) defaults_.hashes[OrderInput::kBatching] = *policy_.batching_hash();
    if (const std::optional<uint64_t> hash = selection_.EncodersHash()) defaults_.hashes[OrderInput::kEncoders] = *hash;
    if (const std::optional<Weighting>& weighting = selection_.weighting) {
      defaults_.hashes[OrderInput::kWeights] = weighting->Hash();
      Mention(weighting->balances ? "--balance" : "--weights", weighting->field);
    }
    if (!request_.view.where.empty()) Mention("--where", request_.view.where.substr(0, 200));
    SF_RETURN_IF_ERROR(selection_.is_mixture() ? ResolveMixture() : ResolveDataset());
    SF_RETURN_IF_ERROR(ResolveExtent());
    const bool by_spans = policy_.is_by_spans();
    if (!by_spans) {
      SF_ASSIGN_OR_RETURN(schedule_, Schedule::Create(spec().range.count, spec().settings.lanes, sharding_, extent_));
      outline().batches = schedule_->batches();
      outline().steps_per_epoch = schedule_->steps_per_epoch();
      outline().steps_in_first_epoch = schedule_->steps_in_first_epoch();
      if (schedule_->batches() == 0) return std::move(plan_);
      plan_.first = (*schedule_)[0];
    } else {
      outline().steps_per_epoch = outline().steps_in_first_epoch = kUncounted;
      if (request_.max_batches == 0 && !request_.count_steps) return std::move(plan_);
    }
    SF_RETURN_IF_ERROR(ShareOrders());
    Company company{.streams = SaturatingMultiply(sharding_.world_size, request_.num_workers)};
    if (company.streams > 1) {
      company.team =
          StableHash().AddText(request_.asker.caller.token).AddText(request_.job).AddText(request_.run).value();
    }
    SF_RETURN_IF_ERROR(StartSource(company));

    return std::move(plan_);
  }

 private:
  Outline& outline() { return plan_.outline; }
  const OrderSpec& spec() const { return plan_.outline.origin.spec; }

  void Mention(absl::string_view flag, absl::string_view value) {
    absl::StrAppend(&plan_.batching, plan_.batching.empty() ? "" : " ", flag, " ", Quoted(value));
  }

  // Narrows the view and the range to the samples that are kept.
  absl::Status Sieve(std::shared_ptr<const ResolvedView>& view, IdRange& range) {
    if (policy_.KeepsAll(*view)) return absl::OkStatus();
    const std::array inputs = {view->Identity(), range.first, range.count, policy_.filter_hash().value_or(0),
                               policy_.batching_hash().value_or(0)};
    SF_ASSIGN_OR_RETURN(const Sieved sieved,
                        view->dataset().memos().sievings.Get(StableHash().AddNumbers(inputs).value(),
                                                             [&] { return policy_.Sieve(*view, range); }));
    if (sieved.bad > 0) {
      const absl::Status damage = policy_.Damage(*view);
      plan_.bad_samples += sieved.bad;
      plan_.bad_cause = std::string(damage.message().substr(0, damage.message().rfind("; ")));
      if (plan_.bad_samples > request_.max_bad_samples) {
        return {damage.code(),
                absl::StrCat(damage.message(), ", or set --max-bad-samples to ", plan_.bad_samples, " or more")};
      }
      uint64_t& hash = defaults_.hashes[OrderInput::kUnreadLengths];
      hash = StableHash().AddNumber(hash).AddNumber(sieved.bad_hash).value();
    }
    if (sieved.left_out == 0) return absl::OkStatus();
    outline().left_out += sieved.left_out;
    view = view->WithSamples(sieved.kept);
    range = {0, view->samples().size()};
    return absl::OkStatus();
  }

  // A state holds the weights themselves, since a default or an edit deep in a file changes them and no fingerprint.
  absl::Status Weigh(const ResolvedView& view, IdRange places) {
    std::shared_ptr<const Weights>& weights = weights_.emplace_back();
    if (!selection_.weighting) return absl::OkStatus();
    SF_ASSIGN_OR_RETURN(weights, ReadWeights(view.dataset(), view.samples(), places, *selection_.weighting));
    uint64_t& hash = defaults_.hashes[OrderInput::kWeightValues];
    hash = StableHash().AddNumber(hash).AddNumber(weights->hash).value();
    return absl::OkStatus();
  }

  // The range is taken before the filters, so that two ranges stay apart whatever each leaves out.
  absl::Status ResolveDataset() {
    std::shared_ptr<const ResolvedView>& view = selection_.sources[0].view;
    defaults_.samples = view->samples().size();
    defaults_.hashes.merge(DataHashes(*view));
    SF_ASSIGN_OR_RETURN(IdRange range, ResolveRange(request_.order, defaults_.samples));
    SF_RETURN_IF_ERROR(Sieve(view, range));
    SF_RETURN_IF_ERROR(Weigh(*view, range));
    SF_ASSIGN_OR_RETURN(outline().origin, ResolveOrigin(request_.order, defaults_));
    outline().origin.spec.range = range;
    places_ = {spec().range};
    if (selection_.weighting) {
      outline().origin.spec.range = {0, selection_.weighting->draws.value_or(spec().range.count)};
    }
    specs_ = {spec()};
    mixture_.emplace(std::vector{spec().range.count}, Phases(std::array<uint64_t, 1>{1}, spec().range.count),
                     spec().seed);
    return absl::OkStatus();
  }

  absl::Status ResolveMixture() {
    if (request_.order.skip_samples > 0 || request_.order.max_samples) {
      return InvalidArgument(
          "a mixture has no range of samples; use --subset or --epoch-samples in place of --skip-samples and "
          "--max-samples");
    }
    if (request_.order.new_files != NewFiles::kNever) {
      return InvalidArgument(
          "a mixture's sources go through passes of their own, so it keeps their versions; remove --new-files");
    }
    std::vector<uint64_t> sizes;
    std::vector<uint64_t> bytes;
    std::map<OrderInput, StableHash> hashes;
    for (auto& [name, view, first_id] : selection_.sources) {
      const std::string subject = absl::StrCat("dataset ", Quoted(name));
      for (const auto& [input, hash] : DataHashes(*view)) hashes[input].AddNumber(sizes.size()).AddNumber(hash);
      IdRange range{0, view->samples().size()};
      if (range.count == 0) return FailedPrecondition(subject, " has no samples; leave it out of the mixture");
      SF_RETURN_IF_ERROR(About(subject, Sieve(view, range)));
      SF_RETURN_IF_ERROR(About(subject, Weigh(*view, range)));
      places_.push_back(range);
      sizes.push_back(range.count);
      bytes.push_back(DecodedBytes(*view));
    }
    defaults_.samples = selection_.mixture.epoch_samples.value_or(selection_.samples());
    SF_ASSIGN_OR_RETURN(const MixtureWeights weighed, WeighMixture(planner_.resources_.For(selection_), selection_,
                                                                   policy_, defaults_.samples, is_wanted_));
    const auto& [weights, phases] = weighed;
    hashes[OrderInput::kMixture].AddNumbers(weights).AddNumber(defaults_.samples);
    for (size_t s = 0; s < sizes.size(); ++s) {
      const ShuffleSettings& own = selection_.sources[s].view->dataset().config().shuffle;
      if (own.shuffle == Shuffle::kShard) hashes[OrderInput::kMixture].AddNumber(s).AddNumber(own.shuffle_files);
    }
    for (const auto& [input, hash] : hashes) defaults_.hashes[input] = hash.value();
    const Cursor resumed = DecodeState(request_.order.state.value_or("")).value_or(State()).cursor;
    phases.Stamp(resumed, defaults_.hashes);
    defaults_.next_phase_start = phases.Horizon(resumed);
    SF_ASSIGN_OR_RETURN(outline().origin, ResolveOrigin(request_.order, defaults_));
    State& state = outline().origin.state;
    phases.Stamp(state.cursor, state.hashes);
    outline().next_phase_start = phases.Horizon(state.cursor);
    plan_.phases_hash = phases.hash();
    if (spec().settings.lanes > 1) return InvalidArgument("a mixture has only one lane; remove --lanes");

    const std::vector<uint64_t> pools = DivideShuffleBytes(bytes, spec().settings.shuffle_bytes);
    const auto all = static_cast<double>(std::reduce(weights.begin(), weights.end()));
    for (size_t s = 0; s < sizes.size(); ++s) {
      specs_.push_back({{0, sizes[s]}, SourceSeed(spec().seed, s), SourceShuffle(s, pools[s])});
      absl::StrAppend(&plan_.batching,
                      s > 0                    ? ","
                      : plan_.batching.empty() ? "--mix "
                                               : " --mix ",
                      Printable(selection_.sources[s].name), "=", static_cast<double>(weights[s]) / all);
    }
    mixture_.emplace(std::move(sizes), phases, spec().seed);
    return absl::OkStatus();
  }

  // One that is read a few files at a time stays so, unless nothing is shuffled.
  ShuffleSettings SourceShuffle(size_t source, uint64_t shuffle_bytes) const {
    const ShuffleSettings& own = selection_.sources[source].view->dataset().config().shuffle;
    const ShuffleSettings& all = spec().settings;
    const ShuffleSettings& chosen = own.shuffle == Shuffle::kShard && all.shuffle != Shuffle::kNone ? own : all;
    return ShuffleSettings{chosen.shuffle, shuffle_bytes, 1, chosen.shuffle_files}.Normalized();
  }

  absl::Status ResolveExtent() {
    const Cursor& origin = outline().origin.state.cursor;
    const auto until = [&](uint64_t end) { return end - std::min(end, origin.epoch); };
    const uint64_t most = mixture_->most_epochs();
    const uint64_t most_until_end = request_.order.new_files == NewFiles::kNever ? kSaturated : 1;
    const bool is_past_end = request_.end_epoch && until(*request_.end_epoch) == 0;
    const uint64_t epochs = request_.end_epoch    ? std::clamp<uint64_t>(until(*request_.end_epoch), 1, most_until_end)
                            : request_.open_ended ? std::clamp<uint64_t>(until(most), 1, kOpenEndedEpochs)
                                                  : request_.epochs;
    extent_ = {origin,
               epochs,
               request_.skip_steps.value_or(request_.worker_id),
               request_.num_workers,
               is_past_end ? 0 : request_.max_batches,
               request_.open_ended};
    SF_RETURN_IF_ERROR(extent_.Validate());
    if (request_.order.new_files != NewFiles::kNever && epochs > 1) {
      return InvalidArgument(
          "a stream has one version, and --new-files gives each epoch its own; ask for one epoch at a time");
    }
    if (epochs > until(most)) {
      return InvalidArgument("the stream would run past sample 2^62; lower --epoch or --epochs");
    }
    outline().end_epoch = origin.epoch + epochs;
    if (SaturatingMultiply(request_.batching.pack.value_or(0), sharding_.batch_size) <= INT32_MAX) {
      return absl::OkStatus();
    }
    return InvalidArgument("a batch would have over 2^31 tokens; lower --batch-size or --pack");
  }

  absl::Status ShareOrders() {
    for (size_t s = 0; s < specs_.size(); ++s) {
      const auto& [name, view, first_id] = selection_.sources[s];
      SharedOrder& order = *orders_.emplace_back(planner_.ShareOrder(view, specs_[s], weights_[s]));
      if (plan_.warning) continue;
      plan_.warning = PoorMixingWarning({places_[s], 0, specs_[s].settings}, order.blocks());
      if (plan_.warning && selection_.is_mixture()) {
        absl::StrAppend(&*plan_.warning, " for ", Quoted(name), ", and add what the others need");
      }
    }
    // The tables are built before the rest of the stream's memory is known, so they are admitted first.
    MemoryNeed need;
    for (const std::shared_ptr<SharedOrder>& order : orders_) need.rooms.push_back(&order->table_room());
    return planner_.admission_.Admit(need).status();
  }

  std::shared_ptr<MixturePlan> ShareMixturePlan() {
    std::vector<SharedOrder*> orders(orders_.size());
    std::transform(orders_.begin(), orders_.end(), orders.begin(), std::mem_fn(&std::shared_ptr<SharedOrder>::get));
    State order = outline().origin.state;
    order.cursor = {};
    order.hashes[OrderInput::kPhases] =
        StableHash().AddNumber(plan_.phases_hash).AddNumber(request_.view.labels ? 1 : 0).value();
    std::lock_guard lock(planner_.mutex_);
    return FindOrMake(planner_.mixture_plans_, {orders, EncodeState(order)}, [&] {
      return std::make_shared<MixturePlan>(selection_, orders_, *mixture_, policy_, spec().seed, planner_.resources_);
    });
  }

  absl::Status StartSource(const Company& company) {
    auto source =
        std::make_unique<BatchSource>(planner_.resources_, selection_, policy_, ShareMixturePlan(),
                                      BatchSource::Assignment{schedule_, sharding_, extent_, company, is_wanted_,
                                                              request_.max_bad_samples - plan_.bad_samples});
    if (policy_.is_lazy()) {  // Planning then reads, so that is admitted first.
      SF_RETURN_IF_ERROR(source->OpenSources());
      SF_RETURN_IF_ERROR(planner_.admission_
                             .Admit({.rooms = source->Rooms(),
                                     .shuffle_bytes = spec().settings.shuffle_bytes,
                                     .was_resumed = request_.order.state.has_value()})
                             .status());
    }
    if (!schedule_ && request_.count_steps) {
      SF_ASSIGN_OR_RETURN(const uint64_t units, source->CountUnits());
      outline().steps_per_epoch = StepsIn(units, sharding_);
      outline().steps_in_first_epoch = StepsIn(units - std::min(units, extent_.origin.position), sharding_);
    }
    SF_ASSIGN_OR_RETURN(const bool has_batch, source->Begin());
    if (!has_batch) source = nullptr;
    if (source != nullptr && !schedule_) {
      plan_.first = source->first_step();
      outline().batches = kUncounted;
      if (extent_.skip_steps == 0 && plan_.first.epoch != extent_.origin.epoch) outline().steps_in_first_epoch = 0;
    }
    if (source == nullptr && request_.max_batches > 0 && extent_.skip_steps == 0) outline().steps_in_first_epoch = 0;
    plan_.source = std::move(source);
    return absl::OkStatus();
  }

  Planner& planner_;
  const std::function<bool()>& is_wanted_;
  const StreamRequest& request_;
  Selection selection_;
  const LengthPolicy policy_;
  const Sharding sharding_;
  OrderDefaults defaults_;
  std::vector<OrderSpec> specs_;  // By source, as are the next three.
  std::vector<IdRange> places_;
  std::vector<std::shared_ptr<const Weights>> weights_;
  std::vector<std::shared_ptr<SharedOrder>> orders_;
  std::optional<MixtureOrder> mixture_;
  Extent extent_;
  std::optional<Schedule> schedule_;
  Plan plan_;
};

absl::StatusOr<Planner::Plan> Planner::Open(const StreamRequest& request, Selection selection,
                                            const std::function<bool()>& is_wanted) {
  SF_ASSIGN_OR_RETURN(LengthPolicy policy, LengthPolicy::Resolve(request.batching, selection, request.view));
  return Setup(*this, request, std::move(selection), std::move(policy), is_wanted).Run();
}

std::shared_ptr<SharedOrder> Planner::ShareOrder(const std::shared_ptr<const ResolvedView>& view, const OrderSpec& spec,
                                                 const std::shared_ptr<const Weights>& weights) {
  std::lock_guard lock(mutex_);
  return FindOrMake(orders_, {&view->samples(), weights.get(), spec},
                    [&] { return std::make_shared<SharedOrder>(view, spec, weights); });
}

}  // namespace shardfeed::server
