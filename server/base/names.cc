#include "server/base/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"

namespace shardfeed::server {
namespace {

// Removes the digits that start `text`, and returns them without leading zeros.
absl::string_view TakeNumber(absl::string_view& text) {
  size_t end = 0;
  while (end < text.size() && absl::ascii_isdigit(text[end])) ++end;
  absl::string_view number = text.substr(0, end);
  text.remove_prefix(end);
  number.remove_prefix(std::min(number.find_first_not_of('0'), number.size()));
  return number;
}

}  // namespace

bool NaturalLess(absl::string_view a, absl::string_view b) {
  absl::string_view left = a;
  absl::string_view right = b;
  while (!left.empty() && !right.empty()) {
    if (absl::ascii_isdigit(left[0]) && absl::ascii_isdigit(right[0])) {
      const absl::string_view x = TakeNumber(left);
      const absl::string_view y = TakeNumber(right);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else if (left[0] != right[0]) {
      return static_cast<unsigned char>(left[0]) < static_cast<unsigned char>(right[0]);
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.empty() && right.empty() ? a < b : left.empty();
}

bool HasWildcard(absl::string_view pattern) { return pattern.find_first_of("*?[") != absl::string_view::npos; }

bool MatchesWildcard(absl::string_view pattern, absl::string_view name) {
  return fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), FNM_PERIOD) == 0;
}

}  // namespace shardfeed::server
