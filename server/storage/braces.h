#ifndef SHARDFEED_SERVER_STORAGE_BRACES_H_
#define SHARDFEED_SERVER_STORAGE_BRACES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

inline constexpr size_t kMostExpansions = 1'000'000;

// Expands "{000..127}" and "{train,test}" as a shell does, but not one within another. Other braces stay as they are.
// Errors do not show the pattern.
absl::StatusOr<std::vector<std::string>> ExpandBraces(absl::string_view pattern);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_BRACES_H_
