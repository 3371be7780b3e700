#include "server/storage/braces.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

absl::Status TooMany() {
  return InvalidArgument("a pattern's braces give over ", FormatCount(kMostExpansions), " names; narrow the range");
}

// Empty if these are no braces to expand.
absl::StatusOr<std::vector<std::string>> Choices(absl::string_view inside) {
  std::vector<std::string> choices = absl::StrSplit(inside, ',');
  if (choices.size() > 1) return choices;
  choices.clear();
  const std::vector<absl::string_view> ends = absl::StrSplit(inside, "..");
  if (ends.size() != 2 || !ParseCount(ends[0]).ok() || !ParseCount(ends[1]).ok()) return choices;
  const uint64_t low = std::min(*ParseCount(ends[0]), *ParseCount(ends[1]));
  const uint64_t steps = std::max(*ParseCount(ends[0]), *ParseCount(ends[1])) - low;
  if (steps >= kMostExpansions) return TooMany();
  const auto is_padded = [](absl::string_view end) { return end.size() > 1 && end[0] == '0'; };
  const size_t width = is_padded(ends[0]) || is_padded(ends[1]) ? std::max(ends[0].size(), ends[1].size()) : 0;
  for (uint64_t i = 0; i <= steps; ++i) choices.push_back(absl::StrFormat("%0*d", width, low + i));
  return choices;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandBraces(absl::string_view pattern) {
  std::vector<std::string> names = {""};
  while (!pattern.empty()) {
    const size_t close = std::min(pattern.find('}'), pattern.size() - 1);
    const size_t open = pattern[close] == '}' ? pattern.rfind('{', close) : absl::string_view::npos;
    std::vector<std::string> choices;
    if (open != absl::string_view::npos) {
      SF_ASSIGN_OR_RETURN(choices, Choices(pattern.substr(open + 1, close - open - 1)));
    }
    const absl::string_view before = pattern.substr(0, choices.empty() ? close + 1 : open);
    if (choices.empty()) choices.emplace_back();
    if (names.size() * choices.size() > kMostExpansions) return TooMany();
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& choice : choices) longer.push_back(absl::StrCat(name, before, choice));
    }
    names = std::move(longer);
    pattern.remove_prefix(close + 1);
  }
  return names;
}

}  // namespace shardfeed::server
