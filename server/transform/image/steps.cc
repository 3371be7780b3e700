#include "server/transform/image/steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server::image {
namespace {

constexpr size_t kMostSteps = 32;
constexpr double kLongestSide = 1 << 14;
constexpr double kFarthest = 1e6;

// One step as it is written: NAME[=VALUE] KEY=VALUE... It keeps the first fault that it meets.
class Settings {
 public:
  // What a setting's numbers must be.
  struct Form {
    absl::string_view separator;
    std::vector<size_t> counts;
    double least;
    double most;
    bool is_whole;
    absl::string_view example;
  };

  explicit Settings(absl::string_view text) {
    for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
      const std::pair<std::string, std::string> setting = absl::StrSplit(word, absl::MaxSplits('=', 1));
      if (name_.empty()) name_ = setting.first;
      if (!values_.insert(setting).second) Refuse(Quoted(setting.first), " is given twice; give it once");
    }
    if (values_[name_].empty()) values_.erase(name_);
  }

  const std::string& name() const { return name_; }

  template <typename... Parts>
  void Refuse(const Parts&... parts) {
    status_.Update(InvalidArgument(parts...));
  }

  std::optional<std::string> Take(const std::string& key) {
    if (key != name_) known_.push_back(key);
    auto found = values_.extract(key);
    return found.empty() ? std::nullopt : std::optional(std::move(found.mapped()));
  }

  // Empty if it is not given, or is at fault.
  std::vector<double> TakeNumbers(const std::string& key, const Form& form) {
    const std::optional<std::string> text = Take(key);
    if (!text) return {};
    std::vector<double> numbers;
    bool is_sound = true;
    for (const absl::string_view part : absl::StrSplit(*text, form.separator)) {
      double& number = numbers.emplace_back();
      is_sound &= absl::SimpleAtod(part, &number) && number >= form.least && number <= form.most &&
                  (!form.is_whole || number == std::trunc(number));
    }
    if (is_sound && std::ranges::count(form.counts, numbers.size()) > 0) return numbers;
    Refuse(key, " is ", Quoted(*text), "; write ", form.example, ", with ", form.is_whole ? "whole " : "",
           "numbers from ", form.least, " to ", form.most);
    return {};
  }

  // The place of its value among `choices`.
  std::optional<size_t> TakeChoice(const std::string& key, const std::vector<std::string>& choices) {
    const std::optional<std::string> text = Take(key);
    if (!text) return std::nullopt;
    if (const auto found = std::ranges::find(choices, *text); found != choices.end()) return found - choices.begin();
    Refuse(key, " is ", Quoted(*text), "; choose from ", QuotedList(choices));
    return std::nullopt;
  }

  absl::Status Finish() {
    if (values_.contains(name_)) Refuse("it takes no value; remove ", Quoted("=" + values_[name_]));
    if (!values_.empty()) {
      Refuse(Quoted(values_.begin()->first), " is not a setting of it; put commas between steps",
             known_.empty() ? "" : ", or choose from " + QuotedList(known_));
    }
    return About("the step " + Quoted(name_), status_);
  }

 private:
  std::string name_;
  std::map<std::string, std::string> values_;
  std::vector<std::string> known_;
  absl::Status status_;
};

Step SizedStep(Step::Kind kind, Settings& settings) {
  const std::vector<double> sides =
      settings.TakeNumbers(settings.name(), {"x", {1, 2}, 1, kLongestSide, true, "224 or HEIGHTxWIDTH"});
  if (sides.empty()) settings.Refuse("it has no size; write ", settings.name(), "=224");
  if (sides.empty()) return {kind};
  return {kind,
          {static_cast<int64_t>(sides[0]), static_cast<int64_t>(sides.back())},
          kind == Step::Kind::kResize && sides.size() == 1};
}

Filter TakeFilter(Settings& settings) {
  return static_cast<Filter>(settings.TakeChoice("filter", {"bilinear", "bicubic", "nearest"}).value_or(0));
}

void AddResize(Settings& settings, Recipe& recipe) {
  Step& step = recipe.steps.emplace_back(SizedStep(Step::Kind::kResize, settings));
  step.filter = TakeFilter(settings);
  for (const double side : settings.TakeNumbers("max_size", {"x", {1}, 1, kLongestSide, true, "1333"})) {
    step.max_size = static_cast<int64_t>(side);
    if (!step.is_shorter_side || *step.max_size <= step.size.height) {
      settings.Refuse("max_size bounds the longer side; give it with one smaller number, the shorter side");
    }
  }
}

void AddCenterCrop(Settings& settings, Recipe& recipe) {
  recipe.steps.push_back(SizedStep(Step::Kind::kCenterCrop, settings));
}

void AddRandomCrop(Settings& settings, Recipe& recipe) {
  Step& step = recipe.steps.emplace_back(SizedStep(Step::Kind::kRandomCrop, settings));
  const std::vector<double> padding =
      settings.TakeNumbers("padding", {"/", {1, 2, 4}, 0, kLongestSide, true, "4 or LEFT/TOP/RIGHT/BOTTOM"});
  for (size_t i = 0; i < step.padding.size() && !padding.empty(); ++i) {
    step.padding[i] = static_cast<int64_t>(padding[i % padding.size()]);
  }
  step.pads_if_needed = settings.TakeChoice("pad_if_needed", {"false", "true"}) == 1U;
  step.border.mode = static_cast<Border::Mode>(
      settings.TakeChoice("padding_mode", {"constant", "edge", "reflect", "symmetric"}).value_or(0));
  const std::vector<double> fill = settings.TakeNumbers("fill", {"/", {1, 3}, 0, 255, true, "0 or RED/GREEN/BLUE"});
  for (size_t c = 0; c < 3 && !fill.empty(); ++c) {
    step.border.fill |= static_cast<Pixel>(fill[c % fill.size()]) << 8 * c;
  }
}

void AddRandomResizedCrop(Settings& settings, Recipe& recipe) {
  Step& step = recipe.steps.emplace_back(SizedStep(Step::Kind::kRandomResizedCrop, settings));
  const auto take_range = [&](const std::string& key, double least, std::array<double, 2>& range) {
    const std::vector<double> ends = settings.TakeNumbers(key, {"..", {2}, least, 1000, false, "0.5..1"});
    if (!ends.empty()) range = {ends[0], ends[1]};
    if (range[0] > range[1]) settings.Refuse(key, " runs backwards; put the lower number first");
  };
  take_range("scale", 0, step.scale);
  take_range("ratio", 0.001, step.ratio);
  step.filter = TakeFilter(settings);
}

void AddFlip(Settings& settings, Recipe& recipe) {
  Step& step = recipe.steps.emplace_back(Step{Step::Kind::kFlip});
  for (const double chance : settings.TakeNumbers("p", {"/", {1}, 0, 1, false, "0.5"})) step.probability = chance;
}

void SetNormalization(Settings& settings, Recipe& recipe) {
  if (recipe.normalization) settings.Refuse("it is given twice; give it once");
  Normalization& own = recipe.normalization.emplace();
  if (settings.TakeChoice(settings.name(), {"imagenet"})) own = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  const auto take = [&](const std::string& key, double least, std::array<double, 3>& values) {
    const std::vector<double> given =
        settings.TakeNumbers(key, {"/", {1, 3}, least, kFarthest, false, "0.5 or RED/GREEN/BLUE"});
    for (size_t c = 0; c < values.size() && !given.empty(); ++c) values[c] = given[c % given.size()];
  };
  take("mean", -kFarthest, own.mean);
  take("std", 1 / kFarthest, own.deviation);
}

void SetOrient(Settings& settings, Recipe& recipe) {
  if (!recipe.steps.empty()) settings.Refuse("it follows a step that moves pixels; put it first");
  recipe.orients = true;
}

template <bool Recipe::*kMember>
void SetMark(Settings& /*settings*/, Recipe& recipe) {
  recipe.*kMember = true;
}

struct StepName {
  absl::string_view name;
  void (*add)(Settings&, Recipe&);
};

constexpr auto kStepNames = std::to_array<StepName>({
    {"decode", [](Settings&, Recipe&) {}},
    {"orient", SetOrient},
    {"resize", AddResize},
    {"center_crop", AddCenterCrop},
    {"random_crop", AddRandomCrop},
    {"random_resized_crop", AddRandomResizedCrop},
    {"flip", AddFlip},
    {"normalize", SetNormalization},
    {"mask", SetMark<&Recipe::is_mask>},
    {"channels_last", SetMark<&Recipe::channels_last>},
    {"box", SetMark<&Recipe::has_box>},
});

absl::Status AddStep(absl::string_view text, Recipe& recipe) {
  Settings settings(text);
  const auto known = std::ranges::find(kStepNames, settings.name(), &StepName::name);
  if (known == kStepNames.end()) {
    const auto append = [](std::string* out, const StepName& each) { absl::StrAppend(out, each.name); };
    return InvalidArgument(Quoted(settings.name()), " is not a step; choose from ",
                           absl::StrJoin(kStepNames, ", ", append));
  }
  const size_t before = recipe.steps.size();
  const bool was_normalized = recipe.normalization.has_value();
  known->add(settings, recipe);
  if (was_normalized && recipe.steps.size() > before) settings.Refuse("it follows 'normalize'; put that last");
  return settings.Finish();
}

}  // namespace

absl::StatusOr<Recipe> Recipe::Parse(absl::string_view text) {
  constexpr size_t kLongestText = 4096;
  const std::vector<absl::string_view> steps =
      absl::StrSplit(text.substr(0, kLongestText), ',', absl::SkipWhitespace());
  if (steps.size() > kMostSteps || text.size() > kLongestText) {
    return InvalidArgument("it has over ", kMostSteps, " steps or ", kLongestText, " characters; give fewer");
  }
  Recipe recipe;
  for (const absl::string_view step : steps) SF_RETURN_IF_ERROR(AddStep(step, recipe));
  if (!recipe.is_mask) return recipe;
  if (recipe.normalization) return InvalidArgument("a mask keeps its values; remove 'normalize', and use --cast");
  for (Step& step : recipe.steps) step.filter = Filter::kNearest;
  return recipe;
}

}  // namespace shardfeed::server::image
