#include "server/base/names.h"

#include <fnmatch.h>

#include <string>

#include "absl/strings/ascii.h"

namespace shardfeed::server {

std::string NaturalKey(absl::string_view name) {
  std::string key;
  for (size_t at = 0; at < name.size();) {
    if (!absl::ascii_isdigit(name[at])) {
      key += name[at++];
      continue;
    }
    // Any digit, so that it keeps its place among other bytes; then the number's length, and then its digits.
    while (at < name.size() && name[at] == '0') ++at;
    const size_t first = at;
    while (at < name.size() && absl::ascii_isdigit(name[at])) ++at;
    key.append(1, '0').append((at - first) / 255, '\xFF').append(1, static_cast<char>((at - first) % 255));
    key.append(name.data() + first, at - first);
  }
  return key;
}

bool HasWildcard(absl::string_view pattern) { return pattern.find_first_of("*?[") != absl::string_view::npos; }

bool MatchesWildcard(absl::string_view pattern, absl::string_view name) {
  return fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), FNM_PERIOD) == 0;
}

}  // namespace shardfeed::server
