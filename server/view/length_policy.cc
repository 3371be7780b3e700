#include "server/view/length_policy.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/numbers.h"
#include "server/view/view_field.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kMostTokens = INT32_MAX;
constexpr uint64_t kMostSpanSamples = 1 << 24;

std::vector<std::pair<const char*, std::optional<uint64_t>>> Numbers(const Batching& given) {
  return {{"--min-length", given.min_length},         {"--max-length", given.max_length},
          {"--max-tokens", given.max_tokens},         {"--max-batch-size", given.max_batch_size},
          {"--batch-multiple", given.batch_multiple}, {"--pack", given.pack},
          {"--span-samples", given.span_samples}};
}

absl::Status NoSpans() {
  return InvalidArgument("--span-samples and --overlong are for --max-tokens or --pack; add one, or remove them");
}

absl::Status Validate(const Batching& given) {
  const auto numbers = Numbers(given);
  for (const auto& [flag, value] : std::span(numbers).subspan(2)) {
    const uint64_t most = flag == numbers.back().first ? kMostSpanSamples : kMostTokens;
    if (value && (*value == 0 || *value > most)) {
      return InvalidArgument(flag, " is ", *value, "; give from 1 to ", FormatCount(most));
    }
  }
  if (given.min_length.value_or(0) > given.max_length.value_or(kSaturated)) {
    return InvalidArgument("--min-length is above --max-length; lower it");
  }
  if (given.max_tokens && given.pack) {
    return InvalidArgument("it has both --max-tokens and --pack; keep one, and give packed rows a --batch-size");
  }
  if (!given.max_tokens && (given.max_batch_size || given.batch_multiple)) {
    return InvalidArgument(
        "--max-batch-size and --batch-multiple are for a token budget; add --max-tokens, or remove them");
  }
  if (given.batch_multiple > given.max_batch_size.value_or(kSaturated)) {
    return InvalidArgument("--batch-multiple is above --max-batch-size; lower it");
  }
  if (!given.pack && (given.end_token || given.overlong == Overlong::kSplit)) {
    return InvalidArgument("--end-token and --overlong split are for packing; add --pack, or remove them");
  }
  if (given.end_token && given.pack == 1) {
    return InvalidArgument("a row of one token has no room beside --end-token; raise --pack");
  }
  const bool has_filter = given.min_length.value_or(0) > 0 || given.max_length;
  if (!given.is_by_spans() && ((given.span_samples && !has_filter) || given.overlong != Overlong::kError)) {
    return NoSpans();
  }
  return absl::OkStatus();
}

absl::Status CheckPackable(const ViewField& field, std::optional<int64_t> end_token) {
  if (field.RaggedDimensions() != std::vector<size_t>{0} || IsBlob(field.dtype)) {
    return InvalidArgument(
        "only numbers that are ragged in their first dimension alone can be packed; leave it out with --fields");
  }
  const Padding& padding = field.padding;
  if (field.mask || field.positions || padding != Padding{.value = padding.value, .truncate = padding.truncate}) {
    return InvalidArgument(
        "packed rows have segment_ids and position_ids, and take only a value and truncate from --pad; remove --mask, "
        "--positions and the rest");
  }
  if (!end_token) return absl::OkStatus();
  if (!IsInteger(field.dtype) || field.padded_rank() != 1 ||
      !CheckPaddingValue(static_cast<double>(*end_token), field.dtype).ok()) {
    return InvalidArgument("--end-token ", *end_token, " can't be one of its tokens, of ", DTypeName(field.dtype),
                           "; cast it, or put the tokens first in --fields");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LengthPolicy> LengthPolicy::Resolve(const Batching& batching, const Selection& selection,
                                                   const View& view) {
  SF_RETURN_IF_ERROR(Validate(batching));
  LengthPolicy policy;
  policy.batching_ = batching;
  if (!policy.goes_by_lengths() && !CountsTokens(selection.mixture)) return policy;
  const uint64_t tokens = batching.max_tokens.value_or(0);
  policy.budget_ = {tokens, std::min(tokens, batching.max_batch_size.value_or(tokens)),
                    batching.batch_multiple.value_or(1)};
  const std::vector<ViewField>& fields = selection.lead().fields();
  for (size_t place = 0; place < fields.size(); ++place) {
    if (fields[place].RaggedDimensions().empty()) continue;
    SF_RETURN_IF_ERROR(About(absl::StrCat("field ", Quoted(fields[place].name)), policy.AddField(place, selection)));
  }
  if (policy.fields_.empty()) {
    return InvalidArgument(
        "none of its fields is ragged, so its samples have no lengths to go by; ask for a ragged field, use "
        "--tokenize, or use --batch-size alone");
  }
  policy.is_lazy_ = std::ranges::any_of(selection.sources,
                                        [&](const Selection::Source& source) { return policy.IsLazy(*source.view); });
  if (batching.span_samples && !batching.is_by_spans() && !policy.is_lazy_) return NoSpans();
  policy.Hash(selection.lead(), view);
  return policy;
}

absl::Status LengthPolicy::AddField(size_t place, const Selection& selection) {
  for (const Selection::Source& source : selection.sources) {
    if (!source.view->fields()[place].has_one_length()) {
      return InvalidArgument("it does not have one length for each sample; leave it out with --fields");
    }
  }
  const ViewField& field = selection.lead().fields()[place];
  if (batching_.pack) SF_RETURN_IF_ERROR(CheckPackable(field, fields_.empty() ? batching_.end_token : std::nullopt));
  if (cuts() && field.RaggedDimensions()[0] != 0) {
    return InvalidArgument("--overlong cuts only along a sample's first dimension; use --pad truncate=N");
  }
  fields_.push_back(place);
  budget_.fields.push_back(
      {field.padding.flat, std::max<uint64_t>(1, field.padding.length.value_or(field.padding.multiple))});
  if (Room(fields_.size() - 1) > 0) return absl::OkStatus();
  return InvalidArgument(
      "its padding alone is over --max-tokens; raise that, or lower the padding's length or multiple");
}

bool LengthPolicy::IsLazy(const ResolvedView& view) const {
  return goes_by_lengths() &&
         std::ranges::any_of(fields_, [&](size_t field) { return view.fields()[field].encoder != nullptr; });
}

uint64_t LengthPolicy::Room(size_t field) const {
  if (batching_.pack) return *batching_.pack - end_tokens();
  const uint64_t multiple = budget_.fields[field].multiple;
  return batching_.max_tokens ? budget_.tokens / multiple * multiple : kSaturated;
}

// Renames, casts and the padding's value have no part in either.
void LengthPolicy::Hash(const ResolvedView& lead, const View& view) {
  StableHash hash;
  for (const size_t place : fields_) {
    const ViewField& field = lead.fields()[place];
    const auto request = view.field_views.find(field.field->name);
    std::string slice = request == view.field_views.end() ? "" : request->second.slice;
    std::erase(slice, ' ');
    hash.AddText(field.field->name).AddText(slice).AddNumber(field.padding.truncate.value_or(kSaturated));
  }
  measure_hash_ = StableHash(hash).AddText(ToString()).AddNumber(Room(0)).value();
  if (batching_.min_length.value_or(0) > 0 || batching_.max_length) {
    filter_hash_ = StableHash(hash)
                       .AddNumber(batching_.min_length.value_or(0))
                       .AddNumber(batching_.max_length.value_or(kSaturated))
                       .value();
  }
  if (!is_by_spans()) return;
  for (const PaddedField& field : budget_.fields) hash.AddNumber(field.is_flat ? 0 : field.multiple);
  batching_hash_ =
      hash.AddNumbers(std::array{budget_.tokens, budget_.most_samples, budget_.multiple, batching_.pack.value_or(0),
                                 end_tokens(), span_samples(), static_cast<uint64_t>(batching_.overlong)})
          .value();
}

std::string LengthPolicy::ToString() const {
  std::vector<std::string> flags;
  for (const auto& [flag, value] : Numbers(batching_)) {
    if (value) flags.push_back(absl::StrCat(flag, " ", *value));
  }
  if (batching_.end_token) flags.push_back(absl::StrCat("--end-token ", *batching_.end_token));
  if (batching_.overlong != Overlong::kError) {
    flags.push_back(absl::StrCat("--overlong ", OverlongName(batching_.overlong)));
  }
  return absl::StrJoin(flags, " ");
}

absl::StatusOr<bool> LengthPolicy::Keeps(const ResolvedView& view, uint64_t id,
                                         std::span<const uint64_t> lengths) const {
  absl::Status fault;
  uint64_t first_length = 0;
  for (size_t f = 0; f < fields_.size(); ++f) {
    const uint64_t length = lengths[f];
    if (length < batching_.min_length.value_or(0) || length > batching_.max_length.value_or(kSaturated)) return false;
    if (f == 0) first_length = length;
    if (batching_.pack && length != first_length && fault.ok()) {
      const auto name = [&](size_t field) { return Quoted(view.fields()[fields_[field]].name); };
      fault = InvalidArgument("sample ", id, " has ", CountOf(first_length, "token"), " in ", name(0), " but ", length,
                              " in ", name(f), ", so they can't be packed side by side; choose with --fields");
    }
    if (length <= Room(f) || cuts() || !fault.ok()) continue;
    if (batching_.overlong == Overlong::kSkip) return false;
    fault = absl::OutOfRangeError(
        absl::StrCat("sample ", id, " has ", CountOf(length, "token"), " in ", Quoted(view.fields()[fields_[f]].name),
                     ", but ", batching_.pack ? "--pack" : "--max-tokens", " leaves room for ", FormatCount(Room(f)),
                     "; raise that, or set --overlong to ", batching_.pack ? "split, " : "", "skip or truncate"));
  }
  SF_RETURN_IF_ERROR(fault);
  return first_length > 0 || !leaves_out_empty();
}

absl::Status LengthPolicy::Damage(const ResolvedView& view) const {
  absl::Status status;
  for (const size_t field : fields_) status.Update(view.DamageToLengths(field));
  return status;
}

bool LengthPolicy::KeepsAll(const ResolvedView& view) const {
  if (!goes_by_lengths() || IsLazy(view)) return true;
  bool all_are_fine = !batching_.pack || fields_.size() == 1;
  for (size_t f = 0; f < fields_.size(); ++f) {
    const ViewField& field = view.fields()[fields_[f]];
    all_are_fine &=
        view.DamageToLengths(fields_[f]).ok() &&
        field.shortest() >= std::max<uint64_t>(batching_.min_length.value_or(0), leaves_out_empty() ? 1 : 0) &&
        field.longest <= batching_.max_length.value_or(kSaturated) && (field.longest <= Room(f) || cuts());
  }
  return all_are_fine;
}

absl::StatusOr<Sieved> LengthPolicy::Sieve(const ResolvedView& view, IdRange places) const {
  constexpr uint64_t kPlacesAtOnce = 1 << 16;
  IdSet::Writer kept(view.dataset().cache());
  uint64_t left_out = 0;
  uint64_t bad = 0;
  StableHash bad_hash;
  std::vector<uint64_t> lengths(fields_.size());
  std::vector<Piece> scratch;
  for (uint64_t place = places.first; place < places.end(); place += kPlacesAtOnce) {
    for (const IdRange& ids : view.samples().IdsAt({place, std::min(kPlacesAtOnce, places.end() - place)})) {
      for (uint64_t id = ids.first; id < ids.end(); ++id) {
        if (!std::ranges::all_of(fields_, [&](size_t field) { return view.HasLength(field, id, scratch); })) {
          bad_hash.AddNumber(id);
          ++bad;
          ++left_out;
          continue;
        }
        for (size_t f = 0; f < fields_.size(); ++f) lengths[f] = view.LengthOf(fields_[f], id, scratch);
        SF_ASSIGN_OR_RETURN(const bool keeps, Keeps(view, id, lengths));
        keeps ? kept.Add({id, 1}) : void(++left_out);
      }
    }
  }
  if (bad == places.count) return Damage(view);
  if (left_out == places.count) {
    return InvalidArgument("the length filters leave out all of its ", CountOf(places.count, "sample"), "; widen them");
  }
  return Sieved{std::make_shared<const SampleSet>(view.samples().Narrowed(kept.Finish())), left_out, bad,
                bad_hash.value()};
}

}  // namespace shardfeed::server
