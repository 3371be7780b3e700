// The order's choices, as users spell them.
#ifndef SHARDFEED_COMMON_ORDER_NAMES_H_
#define SHARDFEED_COMMON_ORDER_NAMES_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/batching.h"
#include "shardfeed/order.h"

namespace shardfeed {

// More than this is worth a warning.
inline constexpr double kMostDecodesPerChunk = 3;

absl::string_view ShuffleName(Shuffle shuffle);
absl::StatusOr<Shuffle> ParseShuffle(absl::string_view name);

absl::string_view OverlongName(Overlong overlong);
absl::StatusOr<Overlong> ParseOverlong(absl::string_view name);

absl::string_view TailName(Tail tail);
absl::StatusOr<Tail> ParseTail(absl::string_view name);

absl::StatusOr<NewFiles> ParseNewFiles(absl::string_view name);
absl::StatusOr<OnChange> ParseOnChange(absl::string_view name);

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_ORDER_NAMES_H_
