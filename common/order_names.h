// The order's choices, as users spell them.
#ifndef SHARDFEED_COMMON_ORDER_NAMES_H_
#define SHARDFEED_COMMON_ORDER_NAMES_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/batching.h"
#include "shardfeed/order.h"
#include "shardfeed/view.h"

namespace shardfeed {

// More than this is worth a warning.
inline constexpr double kMostDecodesPerChunk = 3;

absl::string_view ShuffleName(Shuffle shuffle);
absl::StatusOr<Shuffle> ParseShuffle(absl::string_view name);

absl::string_view OverlongName(Overlong overlong);
absl::StatusOr<Overlong> ParseOverlong(absl::string_view name);

absl::StatusOr<MixBy> ParseMixBy(absl::string_view name);

// "5000000", "2e9 tokens" or "1_000 samples". The phase has no weights yet.
absl::StatusOr<Phase> ParsePhaseStart(absl::string_view text);

absl::string_view TailName(Tail tail);
absl::StatusOr<Tail> ParseTail(absl::string_view name);

absl::StatusOr<NewFiles> ParseNewFiles(absl::string_view name);
absl::StatusOr<OnChange> ParseOnChange(absl::string_view name);

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_ORDER_NAMES_H_
