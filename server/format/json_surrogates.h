#ifndef SHARDFEED_SERVER_FORMAT_JSON_SURROGATES_H_
#define SHARDFEED_SERVER_FORMAT_JSON_SURROGATES_H_

#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

// Calls visit(place) for the four digits of each escape that is half of a surrogate pair, with no other half.
template <typename Visit>
void ForEachLoneSurrogate(absl::string_view text, Visit visit) {
  const auto is_escape = [text](size_t at, absl::string_view second_digits) {
    return at + 6 <= text.size() && text[at] == '\\' && text[at + 1] == 'u' &&
           absl::ascii_tolower(text[at + 2]) == 'd' &&
           absl::StrContains(second_digits, absl::ascii_tolower(text[at + 3]));
  };
  for (size_t at = 0; (at = text.find('\\', at)) != absl::string_view::npos; at += 2) {
    if (!is_escape(at, "89abcdef")) continue;
    is_escape(at, "89ab") && is_escape(at + 6, "cdef") ? void(at += 6) : visit(at + 2);
  }
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_JSON_SURROGATES_H_
