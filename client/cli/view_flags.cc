#include "client/cli/view_flags.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"

namespace shardfeed {
namespace {

using Pair = std::pair<std::string, std::string>;

// The field that "FIELD=VALUE" names, and the value. A field's name may hold '=' itself.
absl::StatusOr<std::pair<FieldView*, std::string>> FieldSetting(absl::string_view text, View& view) {
  const size_t equals = text.rfind('=');
  if (equals == absl::string_view::npos || equals == 0 || equals + 1 == text.size()) {
    return InvalidArgument(Quoted(text), " does not name a field and a value; write FIELD=VALUE");
  }
  return std::pair(&view.field_views[std::string(text.substr(0, equals))], std::string(text.substr(equals + 1)));
}

// Splits at commas. A backslash keeps the comma, space or backslash after it as part of a name.
std::vector<std::string> Items(absl::string_view text) {
  std::vector<std::string> items(1);
  std::string spaces;  // Kept only if more of the item follows.
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escapes = text[i] == '\\' && i + 1 < text.size() && absl::StrContains(", \\", text[i + 1]);
    if (text[i] == ',') {
      items.emplace_back();
      spaces.clear();
    } else if (!absl::ascii_isspace(text[i])) {
      items.back() += std::exchange(spaces, "") + text[escapes ? ++i : i];
    } else if (!items.back().empty()) {
      spaces += text[i];
    }
  }
  std::erase(items, "");
  return items;
}

absl::Status UnknownSetting(const std::string& key, const std::vector<std::string>& known) {
  return InvalidArgument(Quoted(key), " is not a setting; choose from ", QuotedList(known));
}

absl::Status SetFields(absl::string_view text, View& view) {
  if (Items(text).empty()) return InvalidArgument("the list is empty; name a field, or remove the flag");
  for (const std::string& name : Items(text)) view.fields.push_back(name);
  return absl::OkStatus();
}

absl::Status SetWindow(absl::string_view text, View& view) {
  Window& window = view.window;
  const std::map<std::string, std::optional<uint64_t>*> settings = {{"length", &window.length},
                                                                    {"stride", &window.stride},
                                                                    {"step", &window.step},
                                                                    {"pad_before", &window.pad_before},
                                                                    {"pad_after", &window.pad_after}};
  for (const std::string& item : Items(text)) {
    const Pair setting =
        absl::StrContains(item, '=') ? Pair(absl::StrSplit(item, absl::MaxSplits('=', 1))) : Pair("length", item);
    if (!settings.contains(setting.first)) {
      return UnknownSetting(setting.first, {"length", "stride", "step", "pad_before", "pad_after"});
    }
    SF_ASSIGN_OR_RETURN(*settings.at(setting.first), ParseCount(setting.second));
  }
  return absl::OkStatus();
}

absl::Status SetFieldWindow(absl::string_view text, View& view) {
  SF_ASSIGN_OR_RETURN(const auto setting, FieldSetting(text, view));
  const Pair bounds = absl::StrSplit(setting.second, absl::MaxSplits(':', 1));
  const absl::StatusOr<uint64_t> start = ParseCount(bounds.first);
  const absl::StatusOr<uint64_t> stop = ParseCount(bounds.second);
  if (!start.ok() || !stop.ok() || *stop <= *start) {
    return InvalidArgument(Quoted(setting.second), " is not a part of a window; write START:STOP, such as 0:2");
  }
  setting.first->window_offset = *start;
  setting.first->window_length = *stop - *start;
  return absl::OkStatus();
}

absl::Status SetPaddingItem(const Pair& setting, Padding& padding) {
  const auto& [key, value] = setting;
  if (key == "flat" && value.empty()) {
    padding.flat = true;
  } else if (key == "side") {
    if (value != "left" && value != "right") {
      return InvalidArgument(Quoted(value), " is not a side; write left or right");
    }
    padding.left = value == "left";
  } else if (key == "value") {
    if (!absl::SimpleAtod(value, &padding.value.emplace())) {
      return InvalidArgument(Quoted(value), " is not a number; write one, such as -100");
    }
  } else if (key == "multiple") {
    SF_ASSIGN_OR_RETURN(padding.multiple, ParseCount(value));
  } else if (key == "length" || key == "truncate") {
    std::optional<uint64_t>& size = key == "length" ? padding.length : padding.truncate;
    SF_ASSIGN_OR_RETURN(size, ParseCount(value));
  } else {
    return UnknownSetting(key, {"flat", "value", "side", "multiple", "length", "truncate"});
  }
  return absl::OkStatus();
}

absl::Status SetPadding(absl::string_view text, View& view) {
  Padding* padding = &view.padding;
  if (const size_t colon = text.rfind(':'); colon != absl::string_view::npos) {
    std::optional<Padding>& own = view.field_views[std::string(text.substr(0, colon))].padding;
    padding = own ? &*own : &own.emplace();
    text.remove_prefix(colon + 1);
  }
  for (const std::string& item : Items(text)) {
    SF_RETURN_IF_ERROR(SetPaddingItem(absl::StrSplit(item, absl::MaxSplits('=', 1)), *padding));
  }
  return absl::OkStatus();
}

template <std::string FieldView::*kMember>
absl::Status SetText(absl::string_view text, View& view) {
  SF_ASSIGN_OR_RETURN(const auto setting, FieldSetting(text, view));
  setting.first->*kMember = setting.second;
  return absl::OkStatus();
}

template <bool FieldView::*kMember>
absl::Status SetSwitch(absl::string_view text, View& view) {
  for (const std::string& name : Items(text)) view.field_views[name].*kMember = true;
  return absl::OkStatus();
}

absl::Status SetCast(absl::string_view text, View& view) {
  SF_ASSIGN_OR_RETURN(const auto setting, FieldSetting(text, view));
  SF_ASSIGN_OR_RETURN(setting.first->cast, ParseDType(setting.second));
  return absl::OkStatus();
}

absl::Status ParseNumber(absl::string_view text, std::optional<double>& out) {
  return absl::SimpleAtod(text, &out.emplace())
             ? absl::OkStatus()
             : InvalidArgument(Quoted(text), " is not a number; write one such as 0.7");
}

absl::Status ParseSources(absl::string_view text, decltype(Mixture::sources)& sources) {
  const std::vector<std::string> items = Items(text);
  if (items.empty()) return InvalidArgument("it names no dataset; write A=0.7,B=0.3, or A,B");
  for (const std::string& item : items) {
    const size_t equals = item.rfind('=');
    const auto [source, is_new] =
        sources.try_emplace(std::string(absl::StripTrailingAsciiWhitespace(item.substr(0, equals))));
    if (!is_new) return InvalidArgument(Quoted(source->first), " is named twice; name it once");
    if (equals != std::string::npos) SF_RETURN_IF_ERROR(ParseNumber(item.substr(equals + 1), source->second));
  }
  return absl::OkStatus();
}

absl::Status SetMix(absl::string_view text, View& view) { return ParseSources(text, view.mixture.sources); }

absl::Status SetMixBy(absl::string_view text, View& view) {
  SF_ASSIGN_OR_RETURN(view.mixture.mix_by, ParseMixBy(text));
  return absl::OkStatus();
}

absl::Status AddPhase(absl::string_view text, View& view) {
  const Pair parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  if (parts.second.empty()) return InvalidArgument(Quoted(text), " has no start or no weights; write START:A=1,B=3");
  SF_ASSIGN_OR_RETURN(Phase phase, ParsePhaseStart(parts.first));
  decltype(Mixture::sources) sources;
  SF_RETURN_IF_ERROR(ParseSources(parts.second, sources));
  for (const auto& [name, weight] : sources) {
    if (!weight) return InvalidArgument(Quoted(name), " has no weight; write START:A=1,B=3");
    phase.mix[name] = *weight;
  }
  view.mixture.phases.push_back(std::move(phase));
  return absl::OkStatus();
}

template <std::optional<std::string> FieldView::*kMember>
absl::Status SetTokenizer(absl::string_view text, View& view) {
  if (Items(text).empty()) return InvalidArgument("it names no field; write FIELD, or FIELD=TOKENIZER");
  for (const std::string& item : Items(text)) {
    SF_ASSIGN_OR_RETURN(const auto setting,
                        FieldSetting(absl::StrContains(item, '=') ? item : item + "=default", view));
    setting.first->*kMember = setting.second;
  }
  return absl::OkStatus();
}

absl::Status SetNormalize(absl::string_view text, View& view) {
  if (Items(text).empty()) return InvalidArgument("it names no field; write FIELD, or FIELD=SUBSET");
  for (const std::string& item : Items(text)) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(item, absl::MaxSplits('=', 1));
    view.field_views[parts.first].normalize = parts.second;
  }
  return absl::OkStatus();
}

absl::Status SetImage(absl::string_view text, View& view) {
  const size_t colon = text.rfind(':');
  if (colon == absl::string_view::npos || colon == 0 || colon + 1 == text.size()) {
    return InvalidArgument(Quoted(text),
                           " does not name a field and steps; write FIELD:STEP,STEP, such as image:decode");
  }
  std::string& steps = view.field_views[std::string(text.substr(0, colon))].image;
  if (!steps.empty()) return InvalidArgument(Quoted(text.substr(0, colon)), " is named twice; give its steps together");
  steps = std::string(text.substr(colon + 1));
  return absl::OkStatus();
}

template <std::string View::*kMember>
absl::Status SetOnce(absl::string_view text, View& view) {
  if (absl::StripAsciiWhitespace(text).empty()) {
    return InvalidArgument("it is empty; give it a value, or remove the flag");
  }
  if (!(view.*kMember).empty()) return InvalidArgument("it is given twice; give it once");
  view.*kMember = std::string(text);
  return absl::OkStatus();
}

absl::Status SetTemperature(absl::string_view text, View& view) { return ParseNumber(text, view.mixture.temperature); }

absl::Status SetEpochSamples(absl::string_view text, View& view) {
  SF_ASSIGN_OR_RETURN(view.mixture.epoch_samples, ParseCount(text));
  return absl::OkStatus();
}

absl::Status SetPaddingIndex(absl::string_view text, View& view) {
  SF_ASSIGN_OR_RETURN(const auto setting, FieldSetting(text, view));
  if (absl::SimpleAtoi(setting.second, &setting.first->padding_idx.emplace())) return absl::OkStatus();
  return InvalidArgument(Quoted(setting.second), " is not a whole number; write the padding token's");
}

}  // namespace

const std::vector<ViewFlag>& ViewFlags() {
  static const std::vector<ViewFlag>* const flags = new std::vector<ViewFlag>{
      {"--fields", "A,B", "The fields wanted [all]", SetFields},
      {"--tokenize", "FIELD[=TOKENIZER]", "Turn text into ids [the tokenizer 'default']",
       SetTokenizer<&FieldView::tokenize>},
      {"--special-tokens", "A,B", "With the model's special tokens", SetSwitch<&FieldView::special_tokens>},
      {"--chat", "FIELD[=TOKENIZER]", "Turn lists of messages into ids, by the chat template",
       SetTokenizer<&FieldView::chat>},
      {"--image", "FIELD:STEP,STEP", "Decode and augment pictures: image:random_resized_crop=224,flip", SetImage},
      {"--window", "SETTINGS", "Windows of rows: length=N,stride=N,step=N,pad_before=N,pad_after=N", SetWindow},
      {"--field-window", "FIELD=START:STOP", "A field's part of each window", SetFieldWindow},
      {"--slice", "FIELD=INDEXES", "Part of each sample, as numpy writes it: 0:3,[4,1]", SetText<&FieldView::slice>},
      {"--unpack", "A,B", "Apply scale_factor, add_offset and _FillValue", SetSwitch<&FieldView::unpack>},
      {"--normalize", "FIELD[=SUBSET]", "Give each channel mean 0 and deviation 1 [by all samples]", SetNormalize},
      {"--cast", "FIELD=TYPE", "Convert a field; a value that does not fit is an error", SetCast},
      {"--pad", "[FIELD:]SETTINGS", "For ragged fields: flat, or value=X,side=left,multiple=N,length=N; truncate=N",
       SetPadding},
      {"--mask", "A,B", "Add an attention mask, FIELD_mask", SetSwitch<&FieldView::mask>},
      {"--positions", "A,B", "Add position ids, FIELD_positions", SetSwitch<&FieldView::positions>},
      {"--padding-idx", "FIELD=N", "The token that stands for padding", SetPaddingIndex},
      {"--rename", "FIELD=NAME", "Give a field another name", SetText<&FieldView::rename>},
      {"--mix", "A=WEIGHT,B=WEIGHT", "In place of DATASET, a mixture; with no weights, by their sizes", SetMix},
      {"--mix-by", "UNIT", "What the weights count: samples or tokens [samples]", SetMixBy, false},
      {"--phase", "START:A=WEIGHT,...", "Other weights from START on, such as 5000000 or 2e9tokens", AddPhase},
      {"--where", "EXPRESSION", R"(Keep the samples for which it holds: score >= 3 and lang == "en")",
       SetOnce<&View::where>},
      {"--weights", "FIELD", "Draw each sample as often as this field says", SetOnce<&View::weights>},
      {"--balance", "FIELD", "Draw this field's classes equally often", SetOnce<&View::balance>},
      {"--temperature", "T", "Weigh a mixture's sources, or else the classes, by size^(1/T)", SetTemperature, false},
      {"--epoch-samples", "N", "The length of a mixed or weighted epoch [the number of samples]", SetEpochSamples,
       false},
  };
  return *flags;
}

}  // namespace shardfeed
