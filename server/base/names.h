// Ordering and matching the names of files and objects, whatever the locale.
#ifndef SHARDFEED_SERVER_BASE_NAMES_H_
#define SHARDFEED_SERVER_BASE_NAMES_H_

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

// Keys compare by byte as their names do in natural order.
std::string NaturalKey(absl::string_view name);

// Runs of digits compare as numbers, so "demo_2" comes before "demo_10"; all else compares by byte. Names that are
// equal so ("07" and "7") compare by byte too. Stored states depend on this order.
template <typename T, typename NameOf = std::identity>
void SortNaturally(std::vector<T>& items, NameOf name_of = {}) {
  std::vector<std::pair<std::string, T>> keyed;
  keyed.reserve(items.size());
  for (T& item : items) {
    std::string key = NaturalKey(std::invoke(name_of, item));
    keyed.emplace_back(std::move(key), std::move(item));
  }
  // A merge sort, since names in byte order are long rising runs.
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) {
    const int order = a.first.compare(b.first);
    return order != 0 ? order < 0 : std::invoke(name_of, a.second) < std::invoke(name_of, b.second);
  });
  for (size_t i = 0; i < items.size(); ++i) items[i] = std::move(keyed[i].second);
}

// Whether the text holds '*', '?' or '['.
bool HasWildcard(absl::string_view pattern);

// Matches one part of a path as a shell does, so only a literal dot matches a leading one.
bool MatchesWildcard(absl::string_view pattern, absl::string_view name);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_NAMES_H_
