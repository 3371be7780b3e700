// Ordering and matching the names of files and objects, whatever the locale.
#ifndef SHARDFEED_SERVER_BASE_NAMES_H_
#define SHARDFEED_SERVER_BASE_NAMES_H_

#include "absl/strings/string_view.h"

namespace shardfeed::server {

// Runs of digits compare as numbers, so "demo_2" comes before "demo_10"; all else compares by byte. Names that are
// equal so ("07" and "7") compare by byte too. Stored states depend on this order.
bool NaturalLess(absl::string_view a, absl::string_view b);

// Whether the text holds '*', '?' or '['.
bool HasWildcard(absl::string_view pattern);

// Matches one part of a path as a shell does, so only a literal dot matches a leading one.
bool MatchesWildcard(absl::string_view pattern, absl::string_view name);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_NAMES_H_
