#include "server/view/selection.h"

#include <algorithm>
#include <bit>

#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

using Datasets = Selection::Datasets;

std::string SubjectOf(const std::string& dataset) { return absl::StrCat("dataset ", Quoted(dataset)); }

absl::StatusOr<std::vector<std::string>> CommonFields(const Datasets& datasets) {
  std::vector<std::string> names = ImpliedFields(*datasets.begin()->second);
  for (const auto& [name, dataset] : datasets) {
    const std::vector<std::string> so_far = names;
    const std::vector<std::string> own = ImpliedFields(*dataset);
    std::erase_if(names,
                  [has = std::set(own.begin(), own.end())](const std::string& field) { return !has.contains(field); });

    if (!names.empty()) continue;
    return FailedPrecondition(SubjectOf(name), " has none of the fields ", QuotedList(so_far),
                              "; give the sources' fields the same names in the configuration");
  }
  return names;
}

// Integers of several types become int64, and a dimension that is ragged in one source is so in all.
absl::Status Reconcile(const Datasets& datasets, View& view, Shaping& shaping) {
  std::map<std::string, std::set<DType>> types;
  for (const auto& [name, dataset] : datasets) {
    View plain{.fields = view.fields, .subset = view.subset, .window = view.window};
    for (const std::string& field : view.fields) {
      const auto asked = view.field_views.find(field);
      plain.field_views[field].unpack =
          asked != view.field_views.end() && (asked->second.unpack || asked->second.normalize);
    }
    const auto resolved = ResolvedView::Resolve(dataset, plain);
    if (!resolved.ok()) return About(SubjectOf(name), resolved.status());
    for (const ViewField& field : (*resolved)->fields()) {
      types[field.name].insert(field.dtype);
      for (const size_t d : field.RaggedDimensions()) shaping.ragged[field.name].insert(d);
    }
  }
  for (const auto& [field, all] : types) {
    if (view.field_views.contains(field) && AsksForIds(view.field_views[field])) {
      if (std::ranges::none_of(all, IsBlob)) {
        return InvalidArgument("the field ", Quoted(field),
                               " is text in none of its sources; leave it out of --tokenize");
      }
      shaping.ragged[field].insert(0);
      continue;
    }
    if (view.field_views.contains(field) && !view.field_views[field].image.empty()) continue;
    if (all.size() == 1 || !std::all_of(all.begin(), all.end(), IsInteger)) continue;
    std::optional<DType>& cast = view.field_views[field].cast;
    cast = cast.value_or(DType::kInt64);
  }
  return absl::OkStatus();
}

std::string FormatKind(const ViewField& field) {
  std::string text =
      absl::StrCat(DTypeName(field.dtype), field.has_many_variable_rows() ? " in rows of their own lengths [" : " [");
  for (size_t d = 0; d < field.padded_rank(); ++d) {
    absl::StrAppend(&text, d == 0 ? "" : ", ",
                    field.dropped[d]        ? "one"
                    : field.shape[d].ragged ? "ragged"
                                            : absl::StrCat(field.shape[d].most));
  }
  return text + "]";
}

std::vector<std::string> LabelsOf(const ViewField& field) {
  for (const Attribute& attribute : field.field->attributes) {
    if (attribute.name == "labels") return attribute.strings;
  }
  return {};
}

absl::Status CheckAlike(const Selection::Source& first, const Selection::Source& other) {
  const std::string both = absl::StrCat(Quoted(first.name), " and ", Quoted(other.name));
  for (size_t f = 0; f < first.view->fields().size(); ++f) {
    const ViewField& ours = first.view->fields()[f].tensor();
    const ViewField& theirs = other.view->fields()[f].tensor();
    if (FormatKind(ours) != FormatKind(theirs)) {
      return FailedPrecondition("the field ", Quoted(ours.name), " is ", FormatKind(ours), " in ", Quoted(first.name),
                                " but ", FormatKind(theirs), " in ", Quoted(other.name),
                                "; make them alike with --cast or --slice, or leave it out with --fields");
    }
  }
  const auto mask_length = [](const ResolvedView& view) {
    return view.has_window_mask() ? view.samples().windows()->shape().length : 0;
  };
  if (mask_length(*first.view) == mask_length(*other.view)) return absl::OkStatus();
  return FailedPrecondition(both, " pad their windows differently; give both the same with --window");
}

absl::Status CheckLabels(const Selection& selection, size_t field) {
  const Selection::Source* first = nullptr;  // That has any.
  for (const Selection::Source& source : selection.sources) {
    const std::vector<std::string> labels = LabelsOf(source.view->fields()[field]);
    if (labels.empty()) continue;
    if (first == nullptr) first = &source;
    if (labels == LabelsOf(first->view->fields()[field])) continue;
    return FailedPrecondition("the field ", Quoted(source.view->fields()[field].name), " has other labels in ",
                              Quoted(first->name), " and ", Quoted(source.name),
                              ", so one number would mean two things; leave it out with --fields");
  }
  return absl::OkStatus();
}

absl::Status SetWeighting(const View& view, Selection& selection) {
  if (view.weights.empty() && view.balance.empty()) return absl::OkStatus();
  if (!view.weights.empty() && !view.balance.empty()) {
    return InvalidArgument("it has both --weights and --balance; keep one");
  }
  Weighting& weighting = selection.weighting.emplace(Weighting{view.weights + view.balance, view.weights.empty()});
  if (selection.is_mixture()) return absl::OkStatus();
  weighting.temperature = view.mixture.temperature;
  weighting.draws = view.mixture.epoch_samples;
  if (weighting.balances || !weighting.temperature) return absl::OkStatus();
  return InvalidArgument("it has both --weights and a temperature, which is for classes; remove one, or use --balance");
}

std::optional<uint64_t> CutTo(const Batching& batching) {
  if (batching.overlong != Overlong::kTruncate || batching.max_length) return std::nullopt;
  return batching.pack ? *batching.pack - (batching.end_token ? 1 : 0) : batching.max_tokens;
}

absl::Status AddSources(const Datasets& datasets, View view, Shaping shaping, Selection& selection) {
  if (selection.is_mixture()) {
    if (view.fields.empty()) {
      SF_ASSIGN_OR_RETURN(view.fields, CommonFields(datasets));
    }
    SF_RETURN_IF_ERROR(Reconcile(datasets, view, shaping));
  }
  uint64_t first_id = 0;
  for (const auto& [name, dataset] : datasets) {
    const auto resolved = ResolvedView::Resolve(dataset, view, shaping);
    if (!resolved.ok()) return About(SubjectOf(name), resolved.status());
    if (selection.weighting) {
      SF_RETURN_IF_ERROR(
          About(SubjectOf(name), CheckWeighting(*dataset, (*resolved)->samples(), *selection.weighting)));
    }
    selection.sources.push_back({name, *resolved, first_id});
    first_id += (*resolved)->samples().layout().samples();
    if (first_id > kMaxSamples) return FailedPrecondition("its sources have over 2^56 samples; mix fewer");
    if (selection.sources.size() > 1) SF_RETURN_IF_ERROR(CheckAlike(selection.sources[0], selection.sources.back()));
  }
  for (size_t f = 0; f < selection.lead().fields().size() && selection.is_mixture(); ++f) {
    SF_RETURN_IF_ERROR(CheckLabels(selection, f));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Selection> Selection::Resolve(const std::string& dataset, const View& view, const Batching& batching,
                                             const std::optional<DatasetConfig>& declared, Find find,
                                             const Encoders* encoders) {
  Selection selection{.name = dataset, .mixture = view.mixture};
  if (!view.mixture.sources.empty()) {
    if (!dataset.empty() && dataset != "default") {
      return InvalidArgument("the request has both the dataset ", Quoted(dataset),
                             " and a mixture; name it in --mix, or leave one out");
    }
    selection.name = kUnnamedMixture;
  } else if (declared) {
    selection.shuffle = declared->shuffle;
    selection.mixture = declared->mixture;
    if (view.mixture.epoch_samples) selection.mixture.epoch_samples = view.mixture.epoch_samples;
    if (view.mixture.temperature) selection.mixture.temperature = view.mixture.temperature;
    if (view.mixture.mix_by) selection.mixture.mix_by = view.mixture.mix_by;
    if (!view.mixture.phases.empty()) selection.mixture.phases = view.mixture.phases;
  }
  SF_RETURN_IF_ERROR(
      About(selection.Subject(), ValidateMixture(selection.mixture, !view.weights.empty() || !view.balance.empty())));
  SF_RETURN_IF_ERROR(About(selection.Subject(), SetWeighting(view, selection)));

  Datasets datasets;
  if (!selection.is_mixture()) datasets[dataset];
  for (const auto& [name, weight] : selection.mixture.sources) datasets[name];
  SF_RETURN_IF_ERROR(find(datasets));
  if (!selection.is_mixture()) selection.shuffle = datasets[dataset]->config().shuffle;
  const absl::Status status = AddSources(
      datasets, view,
      {batching.pack.has_value(),
       selection.is_mixture(),
       batching.is_by_spans() || batching.min_length || batching.max_length || CountsTokens(selection.mixture),
       batching.max_length,
       {},
       encoders,
       CutTo(batching)},
      selection);
  SF_RETURN_IF_ERROR(selection.is_mixture() ? About(selection.Subject(), status) : status);
  return selection;
}

std::vector<uint64_t> Selection::Versions() const {
  std::vector<uint64_t> versions(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) versions[i] = sources[i].view->dataset().fingerprint();
  return versions;
}

uint64_t MixtureFingerprint(std::span<const uint64_t> versions) {
  StableHash hash;
  for (size_t i = 0; i < versions.size(); ++i) hash.AddNumber(i).AddNumber(versions[i]);
  return hash.value();
}

std::optional<uint64_t> Selection::EncodersHash() const {
  std::set<uint64_t> hashes;  // The fields' order has no part in it.
  for (const Source& source : sources) {
    for (const ViewField& field : source.view->fields()) {
      if (field.encoder != nullptr) {
        hashes.insert(StableHash().AddText(field.field->name).AddNumber(field.encoder->hash()).value());
      }
    }
  }
  if (hashes.empty()) return std::nullopt;
  return StableHash().AddNumbers(std::vector(hashes.begin(), hashes.end())).value();
}

std::string Selection::Subject() const { return name == kUnnamedMixture ? "the mixture" : SubjectOf(name); }

size_t Selection::SourceOf(uint64_t id) const {
  return std::partition_point(sources.begin(), sources.end(),
                              [id](const Source& source) { return source.first_id <= id; }) -
         sources.begin() - 1;
}

std::vector<uint64_t> Selection::FirstIds() const {
  std::vector<uint64_t> ids(is_mixture() ? sources.size() : 0);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = sources[i].first_id;
  return ids;
}

uint64_t Selection::samples() const {
  uint64_t samples = 0;
  for (const Source& source : sources) samples += source.view->samples().size();
  return samples;
}

Schema Selection::Describe() const {
  Schema schema = lead().Describe();
  if (!is_mixture()) return schema;
  schema.samples = samples();
  schema.attributes.clear();
  for (const Source& source : sources) {
    schema.sources.push_back({source.name, source.first_id, source.view->samples().size()});
    std::erase_if(schema.subsets,
                  [&](const std::string& subset) { return !source.view->dataset().config().subsets.contains(subset); });
  }
  return schema;
}

uint64_t Selection::Identity() const {
  if (!is_mixture()) return lead().Identity();
  StableHash hash;
  for (const Source& source : sources) hash.AddText(source.name).AddNumber(source.view->Identity());
  return hash.value();
}

}  // namespace shardfeed::server
