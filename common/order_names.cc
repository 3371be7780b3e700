#include "common/order_names.h"

#include <array>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using Names = std::array<absl::string_view, 3>;

// In the order of the enumerations.
constexpr Names kShuffles = {"none", "global", "block"};
constexpr Names kTails = {"pad", "drop", "uneven"};

template <typename Enum>
absl::StatusOr<Enum> Parse(absl::string_view kind, const Names& names, absl::string_view name) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
  }
  return InvalidArgument(Quoted(name), " is not a ", kind, "; choose ", names[0], ", ", names[1], " or ", names[2]);
}

}  // namespace

absl::string_view ShuffleName(Shuffle shuffle) { return kShuffles.at(static_cast<size_t>(shuffle)); }
absl::StatusOr<Shuffle> ParseShuffle(absl::string_view name) { return Parse<Shuffle>("shuffle", kShuffles, name); }

absl::string_view TailName(Tail tail) { return kTails.at(static_cast<size_t>(tail)); }
absl::StatusOr<Tail> ParseTail(absl::string_view name) { return Parse<Tail>("tail", kTails, name); }

}  // namespace shardfeed
