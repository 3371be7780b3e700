#include "server/dataset/dataset_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/dataset/subset/expression.h"
#include "server/plan/mixture_order.h"

namespace shardfeed::server {
namespace {

absl::Status ValidateField(const FieldConfig& field, const DatasetConfig& dataset, LayoutKind layout) {
  const auto only_for = [layout](absl::string_view keys, LayoutKind needed) {
    return InvalidArgument(keys, " for the layout '", LayoutName(needed), "', not '", LayoutName(layout),
                           "'; remove it or change the layout");
  };
  if (field.patterns.empty() && dataset.patterns.empty()) return InvalidArgument("it has no files; set 'files'");
  if (field.offsets && field.lengths) return InvalidArgument("it has both 'offsets' and 'lengths'; keep one");
  if (field.offsets || field.lengths) {
    if (layout != LayoutKind::kOffsets) return only_for("'offsets' or 'lengths' is", LayoutKind::kOffsets);
    if (field.per_object || field.attribute) {
      return InvalidArgument("it is cut into slices, so it can't be taken whole; remove 'per_object' or 'attribute'");
    }
  }
  if ((field.window_offset || field.window_length) && layout != LayoutKind::kWindows) {
    return only_for("'offset' or 'length' is", LayoutKind::kWindows);
  }
  const bool is_plain = !field.attribute && !field.offsets && !field.lengths && field.ragged.empty() && field.axis == 0;
  if (!field.stack.empty() && (!is_plain || field.path || field.per_object ||
                               (layout != LayoutKind::kRows && layout != LayoutKind::kWindows))) {
    return InvalidArgument(
        "a 'stack' is made of plain rows; use the layout 'rows' or 'windows', and remove the field's 'path', "
        "'attribute', ",
        "'axis', 'ragged' and 'per_object'");
  }
  if (dataset.has_trajectories && (!field.ragged.empty() || field.axis != 0)) {
    return InvalidArgument("the window's 'axis' says where its rows are; remove the field's 'axis' and 'ragged'");
  }
  if (!dataset.select.empty() && !field.ragged.empty() && field.axis != 0) {
    return InvalidArgument("'select' does not go with both 'axis' and 'ragged'; remove one of them");
  }
  if (!field.ragged.empty() && dataset.across_files) {
    return InvalidArgument("a window across files can't be ragged; remove 'ragged' or 'across_files'");
  }
  return absl::OkStatus();
}

absl::Status ValidatePhases(const Mixture& mixture) {
  constexpr size_t kMostPhases = 1024;
  if (mixture.sources.empty() && (mixture.mix_by || !mixture.phases.empty())) {
    return InvalidArgument("it is no mixture, so it has no mix_by or phases; give it a mix, or remove them");
  }
  if (mixture.phases.empty()) return absl::OkStatus();
  if (mixture.phases.size() > kMostPhases) {
    return InvalidArgument("it has over ", FormatCount(kMostPhases), " phases; give fewer");
  }
  if (std::ranges::all_of(mixture.sources, [](const auto& source) { return source.second == 0; })) {
    return InvalidArgument("every weight in its mix is 0; give some source more");
  }
  for (const Phase& phase : mixture.phases) {
    const std::string subject = absl::StrCat("the phase from ", FormatCount(phase.start));
    for (const auto& [name, weight] : phase.mix) {
      if (!mixture.sources.contains(name)) {
        return InvalidArgument(
            subject, " has ", Quoted(name),
            ", which is not in the mix; a run's sources are fixed at its start, where one may have the weight 0");
      }
      if (!(weight >= 0 && std::isfinite(weight))) {
        return InvalidArgument(subject, " gives ", Quoted(name), " the weight ", weight, "; give a number from 0 up");
      }
    }
    if (std::ranges::all_of(phase.mix, [](const auto& source) { return source.second == 0; })) {
      return InvalidArgument(subject, " has no weight above 0; give some source one");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateSubset(const SubsetConfig& subset, const DatasetConfig& dataset) {
  const std::array kinds = {subset.list.has_value(),  subset.fraction.has_value(), subset.except.has_value(),
                            subset.share.has_value(), subset.where.has_value(),    subset.period.has_value()};
  if (std::ranges::count(kinds, true) != 1) {
    return InvalidArgument("give it exactly one of 'share', 'where', 'list', 'fraction', 'period' and 'except'");
  }
  if (subset.period && !dataset.time) {
    return InvalidArgument("a 'period' goes by the dataset's time; name that field in 'time'");
  }
  if ((subset.by_file || subset.by_field) && (!subset.share || (subset.by_file && subset.by_field))) {
    return InvalidArgument("'by_file' or 'by_field' says what a 'share' keeps together; set 'share' and one of them");
  }
  if (subset.where) SF_RETURN_IF_ERROR(About("where", Expression::Parse(*subset.where).status()));
  if (subset.file && !subset.list) {
    return InvalidArgument("'file' says where its 'list' is; set 'list' or remove 'file'");
  }
  if (const auto stretch = subset.share ? subset.share : subset.fraction;
      stretch && !(0 <= stretch->first && stretch->first < stretch->second && stretch->second <= 1)) {
    return InvalidArgument("its ", subset.share ? "share" : "fraction",
                           " is empty or not within 0 to 1; write it as 0.1 or [0.1, 0.2]");
  }
  if (subset.except && (!dataset.subsets.contains(*subset.except) || dataset.subsets.at(*subset.except).except)) {
    return InvalidArgument("'except' is ", Quoted(*subset.except), "; name a subset that has no 'except' itself");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<LayoutKind> DatasetConfig::ImpliedLayout() const {
  const auto any_field = [this](auto test) { return std::any_of(fields.begin(), fields.end(), test); };
  if (layout) return layout;
  if (window != Window() || has_trajectories ||
      any_field([](const FieldConfig& field) { return field.window_length; })) {
    return LayoutKind::kWindows;
  }
  if (any_field([](const FieldConfig& field) { return field.offsets || field.lengths; })) return LayoutKind::kOffsets;
  if (objects) return LayoutKind::kObjects;
  return std::nullopt;
}

bool CountsTokens(const Mixture& mixture) {
  return mixture.mix_by == MixBy::kTokens ||
         std::ranges::any_of(mixture.phases, [](const Phase& phase) { return phase.unit == MixBy::kTokens; });
}

absl::Status ValidateMixture(const Mixture& mixture, bool is_weighted) {
  const auto is_positive = [](double number) { return number > 0 && std::isfinite(number); };
  SF_RETURN_IF_ERROR(ValidatePhases(mixture));
  if (mixture.sources.empty() && mixture != Mixture() && !is_weighted) {
    return InvalidArgument(
        "it is no mixture, so it has no temperature or epoch_samples; give it a mix, or remove them");
  }
  if (mixture.sources.size() > kMostSources) {
    return InvalidArgument("it has over ", FormatCount(kMostSources), " sources; mix fewer");
  }
  for (const auto& [name, weight] : mixture.sources) {
    if (weight.has_value() != mixture.sources.begin()->second.has_value()) {
      return InvalidArgument("only some of its sources have weights; give each one, or none");
    }
    if (weight && !is_positive(*weight) && !(*weight == 0 && !mixture.phases.empty())) {
      return InvalidArgument("the weight of ", Quoted(name), " is ", *weight,
                             "; give a number above 0, or leave that source out");
    }
    if (weight && mixture.temperature) return InvalidArgument("it has both weights and a temperature; keep one");
  }
  if (!is_positive(mixture.temperature.value_or(1))) {
    return InvalidArgument("its temperature is ", *mixture.temperature, "; give a number above 0");
  }
  if (mixture.epoch_samples.value_or(1) > 0 && mixture.epoch_samples.value_or(1) <= kMaxSamples) {
    return absl::OkStatus();
  }
  return InvalidArgument("its epoch_samples is ", *mixture.epoch_samples, "; give from 1 to 2^56");
}

absl::Status DatasetConfig::Validate() const {
  const LayoutKind kind = ImpliedLayout().value_or(LayoutKind::kRows);
  SF_RETURN_IF_ERROR(shuffle.Validate());
  if (name.empty()) return InvalidArgument("the dataset's name is empty; give it one");
  SF_RETURN_IF_ERROR(ValidateMixture(mixture));
  if (is_mixture()) {
    const DatasetConfig bare{.name = name,
                             .folder = folder,
                             .shuffle = {shuffle.shuffle, shuffle.shuffle_bytes, 1, shuffle.shuffle_files},
                             .mixture = mixture};
    if (*this == bare) return absl::OkStatus();
    return InvalidArgument(
        "a mixture takes only 'mix', 'mix_by', 'phases', 'temperature', 'epoch_samples', 'shuffle', 'shuffle_bytes' "
        "and 'shuffle_files'; move the rest to its sources");
  }
  if (patterns.empty() && fields.empty()) return InvalidArgument("it has no files; set 'files'");
  if (constexpr uint64_t kYear = 365ULL * 86'400; rescan_seconds == 0 || rescan_seconds > kYear) {
    return InvalidArgument("its rescan_seconds is ", *rescan_seconds, "; give from 1 to ", kYear, ", or leave it out");
  }
  if ((time || !select.empty()) && kind != LayoutKind::kRows && kind != LayoutKind::kWindows &&
      (time || kind != LayoutKind::kObjects)) {
    return InvalidArgument("the layout '", LayoutName(kind), "' does not go with '", time ? "time" : "select",
                           "'; remove one of them");
  }
  if (max_time_step && !(time && *max_time_step > 0)) {
    return InvalidArgument("'max_time_step' is of the field that 'time' names; set that, and give a number above 0");
  }
  if (has_trajectories && across_files) {
    return InvalidArgument("windows along axis 1 stay within one trajectory; remove 'across_files'");
  }
  if ((window != Window() || across_files || has_trajectories) && kind != LayoutKind::kWindows) {
    return InvalidArgument("the layout '", LayoutName(kind),
                           "' has no windows; set layout = \"windows\", or remove 'window'");
  }
  if (objects && kind == LayoutKind::kRecords) return InvalidArgument("records are found by name; remove 'objects'");
  std::set<absl::string_view> names;
  for (const FieldConfig& field : fields) {
    if (field.name.empty()) return InvalidArgument("a field has an empty name; give it one");
    if (!names.insert(field.name).second) {
      return InvalidArgument("the field ", Quoted(field.name), " is listed twice; list it once");
    }
    SF_RETURN_IF_ERROR(About(absl::StrCat("field ", Quoted(field.name)), ValidateField(field, *this, kind)));
  }
  for (const auto& [subset_name, subset] : subsets) {
    SF_RETURN_IF_ERROR(About(absl::StrCat("subset ", Quoted(subset_name)), ValidateSubset(subset, *this)));
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
