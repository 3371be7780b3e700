#include "server/plan/origin.h"

#include <algorithm>

#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

constexpr absl::string_view kWayOut = "go on with the next epoch by --on-change next-epoch";

std::optional<uint64_t> Find(const OrderHashes& hashes, OrderInput input) {
  const auto found = hashes.find(input);
  return found == hashes.end() ? std::nullopt : std::optional(found->second);
}

absl::Status CheckAgreement(const Origin& ours, const State& stored, uint64_t next_phase_start) {
  const auto differs = [&](OrderInput input) { return Find(ours.state.hashes, input) != Find(stored.hashes, input); };
  if (differs(OrderInput::kFingerprint)) {
    return FailedPrecondition(
        "the state is from other data: no set of these files has its fingerprint; serve the files ",
        "that it was saved with, or ", kWayOut);
  }
  if (differs(OrderInput::kWindow)) {
    return FailedPrecondition("the state was saved with another window; repeat its --window, or ", kWayOut);
  }
  if (differs(OrderInput::kSubset)) {
    return FailedPrecondition("the state was saved with another subset; repeat its --subset and --where, or ", kWayOut);
  }
  if (differs(OrderInput::kSampleRange)) {
    return FailedPrecondition("the state was saved with another sample range; repeat its --skip-samples and ",
                              "--max-samples, or ", kWayOut);
  }
  if (differs(OrderInput::kEncoders)) {
    return FailedPrecondition(
        "the state was saved with another tokenizer or chat template; repeat its --tokenize, --chat and "
        "--special-tokens on the same model's files, or ",
        kWayOut);
  }
  if (differs(OrderInput::kLengthFilter)) {
    return FailedPrecondition(
        "the state was saved with other length filters; repeat its --min-length, --max-length and ragged fields, or ",
        kWayOut);
  }
  if (differs(OrderInput::kBatching)) {
    return FailedPrecondition(
        "the state was saved with another token budget or packing; repeat its --max-tokens or --pack, the settings "
        "that go with ",
        "that, and its ragged fields with their order, slices and padding, or ", kWayOut);
  }
  if (differs(OrderInput::kMixture) || differs(OrderInput::kPhases)) {
    return FailedPrecondition(
        "the state was saved with another mixture; repeat its weights, phases, --mix-by, --temperature and "
        "--epoch-samples, and for new weights add --phase ",
        next_phase_start, "samples:A=1,B=2, or ", kWayOut);
  }
  if (differs(OrderInput::kWeights)) {
    return FailedPrecondition(
        "the state was saved with other weights; repeat its --weights or --balance, --temperature and --epoch-samples, "
        "or ",
        kWayOut);
  }
  if (differs(OrderInput::kWeightValues)) {
    return FailedPrecondition(
        "the weights have other values than when the state was saved; restore their files and their 'default', or ",
        kWayOut);
  }
  if (differs(OrderInput::kUnreadLengths)) {
    return FailedPrecondition(
        "other lengths are damaged than when the state was saved, which changes the order; serve the files as they "
        "were, or ",
        kWayOut);
  }
  if (ours.state.hashes != stored.hashes) {
    return FailedPrecondition("the state depends on a setting that this daemon lacks; upgrade it, or ", kWayOut);
  }
  std::optional<Difference> difference = FirstDifference(ours.spec, {ours.spec.range, stored.seed, stored.settings});
  if (!difference && ours.state.cursor.epoch != stored.cursor.epoch) {
    difference = {"epoch", absl::StrCat(ours.state.cursor.epoch), absl::StrCat(stored.cursor.epoch)};
  }
  if (difference) {
    return FailedPrecondition("the request has ", difference->setting, " ", difference->ours, " but its state has ",
                              difference->theirs, "; leave the setting out, or ", kWayOut);
  }
  const bool counts_samples =
      !stored.hashes.contains(OrderInput::kBatching) && !stored.hashes.contains(OrderInput::kWeights);
  return stored.cursor.position < (counts_samples ? ours.spec.range.count : kMaxEpoch) ? absl::OkStatus()
                                                                                       : PastTheEnd();
}

// On new files the same settings give other hashes, though never none in place of one. Returns whether the files are
// new.
bool AdoptData(const State& ours, State& stored) {
  if (Find(ours.hashes, OrderInput::kFingerprint) == Find(stored.hashes, OrderInput::kFingerprint)) return false;
  stored.hashes.erase(OrderInput::kUnreadLengths);
  for (const OrderInput input : {OrderInput::kFingerprint, OrderInput::kSampleRange, OrderInput::kSubset,
                                 OrderInput::kUnreadLengths, OrderInput::kWeightValues}) {
    if (const std::optional<uint64_t> hash = Find(ours.hashes, input)) stored.hashes[input] = *hash;
  }
  return true;
}

}  // namespace

absl::StatusOr<IdRange> ResolveRange(const OrderRequest& request, uint64_t samples) {
  if (samples == 0) {
    return FailedPrecondition("it has no samples; serve files that have rows, or choose another subset");
  }
  if (request.skip_samples >= samples) {
    return InvalidArgument("skipping ", FormatCount(request.skip_samples), " of ", CountOf(samples, "sample"),
                           " leaves none; lower --skip-samples");
  }
  if (request.max_samples == 0) return InvalidArgument("--max-samples is 0, which leaves no sample; raise it");
  return IdRange{request.skip_samples, std::min(samples - request.skip_samples, request.max_samples.value_or(samples))};
}

absl::StatusOr<Origin> ResolveOrigin(const OrderRequest& request, const OrderDefaults& dataset) {
  State base{.settings = dataset.settings};
  if (request.state) {
    SF_ASSIGN_OR_RETURN(base, DecodeState(*request.state));
  }
  const ShuffleSettings settings{
      request.shuffle.value_or(base.settings.shuffle), request.shuffle_bytes.value_or(base.settings.shuffle_bytes),
      request.lanes.value_or(base.settings.lanes), request.shuffle_files.value_or(base.settings.shuffle_files)};
  SF_RETURN_IF_ERROR(settings.Validate());
  SF_ASSIGN_OR_RETURN(const IdRange range, ResolveRange(request, dataset.samples));

  Origin origin;
  origin.spec = {range, request.seed.value_or(base.seed), settings.Normalized()};
  origin.state = {origin.spec.seed,
                  origin.spec.settings,
                  {request.epoch.value_or(base.cursor.epoch), base.cursor.position, base.cursor.span, base.cursor.unit},
                  dataset.hashes};
  if (range.count != dataset.samples) {
    origin.state.hashes[OrderInput::kSampleRange] = StableHash().AddNumber(range.first).AddNumber(range.count).value();
  }
  if (!request.state) return origin;

  const bool has_begun = base.cursor.position > 0;
  const bool takes_files = request.new_files == NewFiles::kNextEpoch;
  if (!has_begun && (takes_files || request.on_change == OnChange::kNextEpoch) && AdoptData(origin.state, base) &&
      !takes_files) {
    origin.change = absl::StrCat("the files have changed since the state was saved, so epoch ",
                                 origin.state.cursor.epoch, " takes the newest");
  }
  const absl::Status agreement = CheckAgreement(origin, base, dataset.next_phase_start);
  if (agreement.ok()) return origin;
  if (request.on_change == OnChange::kRefuse || !absl::IsFailedPrecondition(agreement)) return agreement;
  origin.state.cursor = {request.epoch.value_or(base.cursor.epoch + (has_begun ? 1 : 0))};
  origin.change = absl::StrCat(agreement.message().substr(0, agreement.message().find("; ")), ", so epoch ",
                               origin.state.cursor.epoch, " starts afresh",
                               has_begun ? ", and the rest of the last is left out" : "");
  return origin;
}

std::optional<Difference> FirstDifference(const OrderSpec& ours, const OrderSpec& theirs) {
  const ShuffleSettings& a = ours.settings;
  const ShuffleSettings& b = theirs.settings;
  if (ours.seed != theirs.seed) return Difference{"seed", absl::StrCat(ours.seed), absl::StrCat(theirs.seed)};
  if (a.shuffle != b.shuffle) {
    return Difference{"shuffle", Quoted(ShuffleName(a.shuffle)), Quoted(ShuffleName(b.shuffle))};
  }
  if (a.shuffle_bytes != b.shuffle_bytes) {
    return Difference{"shuffle_bytes (--shuffle-bytes)", SizeSetting(a.shuffle_bytes), SizeSetting(b.shuffle_bytes)};
  }
  if (a.lanes != b.lanes) return Difference{"lanes", absl::StrCat(a.lanes), absl::StrCat(b.lanes)};
  if (a.shuffle_files != b.shuffle_files) {
    return Difference{"shuffle_files", absl::StrCat(a.shuffle_files), absl::StrCat(b.shuffle_files)};
  }
  return std::nullopt;
}

}  // namespace shardfeed::server
