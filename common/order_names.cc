#include "common/order_names.h"

#include <array>
#include <cmath>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

// In the order of the enumerations.
constexpr std::array<absl::string_view, 4> kShuffles = {"none", "global", "block", "shard"};
constexpr std::array<absl::string_view, 3> kTails = {"pad", "drop", "uneven"};

constexpr std::array<absl::string_view, 4> kOverlongs = {"error", "skip", "truncate", "split"};

template <typename Enum>
absl::StatusOr<Enum> Parse(absl::string_view kind, std::span<const absl::string_view> names, absl::string_view name) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
  }
  return InvalidArgument(Quoted(name), " is not a ", kind, "; choose ",
                         absl::StrJoin(names.first(names.size() - 1), ", "), " or ", names.back());
}

}  // namespace

absl::string_view ShuffleName(Shuffle shuffle) { return kShuffles.at(static_cast<size_t>(shuffle)); }
absl::StatusOr<Shuffle> ParseShuffle(absl::string_view name) { return Parse<Shuffle>("shuffle", kShuffles, name); }

absl::string_view OverlongName(Overlong overlong) { return kOverlongs.at(static_cast<size_t>(overlong)); }
absl::StatusOr<Overlong> ParseOverlong(absl::string_view name) {
  return Parse<Overlong>("way to treat long samples", kOverlongs, name);
}

absl::string_view TailName(Tail tail) { return kTails.at(static_cast<size_t>(tail)); }
absl::StatusOr<Tail> ParseTail(absl::string_view name) { return Parse<Tail>("tail", kTails, name); }

absl::StatusOr<NewFiles> ParseNewFiles(absl::string_view name) {
  if (name == "never" || name == "next-epoch") return name == "never" ? NewFiles::kNever : NewFiles::kNextEpoch;
  return InvalidArgument(Quoted(name), " is no choice; write never or next-epoch");
}

absl::StatusOr<OnChange> ParseOnChange(absl::string_view name) {
  if (name == "refuse" || name == "next-epoch") return name == "refuse" ? OnChange::kRefuse : OnChange::kNextEpoch;
  return InvalidArgument(Quoted(name), " is no choice; write refuse or next-epoch");
}

absl::StatusOr<MixBy> ParseMixBy(absl::string_view name) {
  return Parse<MixBy>("unit to mix by", std::array<absl::string_view, 2>{"samples", "tokens"}, name);
}

absl::StatusOr<Phase> ParsePhaseStart(absl::string_view text) {
  Phase phase;
  absl::string_view rest = absl::StripAsciiWhitespace(text);
  if (absl::ConsumeSuffix(&rest, "samples")) {
    phase.unit = MixBy::kSamples;
  } else if (absl::ConsumeSuffix(&rest, "tokens")) {
    phase.unit = MixBy::kTokens;
  }
  const std::string digits = absl::StrReplaceAll(rest, {{"_", ""}});
  if (absl::SimpleAtoi(digits, &phase.start)) return phase;
  if (double number = 0;
      absl::SimpleAtod(digits, &number) && number >= 0 && number < 0x1p63 && number == std::trunc(number)) {
    phase.start = static_cast<uint64_t>(number);
    return phase;
  }
  return InvalidArgument(Quoted(text),
                         " is not a start; write a whole number, such as 5000000, 2e9tokens or 100samples");
}

}  // namespace shardfeed
