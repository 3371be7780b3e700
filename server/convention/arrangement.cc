#include "server/convention/arrangement.h"

#include <algorithm>
#include <array>

#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

// In the order of the enumeration.
constexpr auto kLayouts = std::to_array<absl::string_view>({"rows", "objects", "records", "windows", "offsets"});

}  // namespace

absl::string_view LayoutName(LayoutKind layout) { return kLayouts.at(static_cast<size_t>(layout)); }

absl::StatusOr<LayoutKind> ParseLayout(absl::string_view name) {
  const auto found = std::find(kLayouts.begin(), kLayouts.end(), name);
  if (found != kLayouts.end()) return static_cast<LayoutKind>(found - kLayouts.begin());
  return InvalidArgument(Quoted(name), " is not a layout; choose rows, objects, records, windows or offsets");
}

FieldConfig FieldAt(absl::string_view path) {
  return {.name = std::string(absl::StripPrefix(path, "/")), .path = std::string(path)};
}

}  // namespace shardfeed::server
