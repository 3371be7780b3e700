#include "server/plan/state.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/base/wire.h"

namespace shardfeed::server {
namespace {

// The digit is the version of the order and of this format.
constexpr absl::string_view kPrefix = "sf1-";
constexpr size_t kChecksumBytes = 4;

// These kinds of pair hold a number of the cursor, and no hash.
constexpr std::pair<uint64_t, uint64_t Cursor::*> kCursorKinds[] = {{64, &Cursor::span}, {65, &Cursor::unit}};

// A cut or overlong number gives some value, which DecodeState's comparison then rejects.
uint64_t TakeNumber(absl::string_view& in) {
  uint64_t value = 0;
  TakeVarint(in, value);
  return value;
}

State Parse(absl::string_view in) {
  State state;
  state.seed = TakeNumber(in);
  state.settings.shuffle = static_cast<Shuffle>(TakeNumber(in));
  if (state.settings.has_pools()) {
    state.settings.shuffle_bytes = TakeNumber(in);
    state.settings.lanes = TakeNumber(in);
  }
  if (state.settings.shuffle == Shuffle::kShard) state.settings.shuffle_files = TakeNumber(in);
  state.cursor.epoch = TakeNumber(in);
  state.cursor.position = TakeNumber(in);
  while (in.size() > kChecksumBytes) {
    const auto input = static_cast<OrderInput>(TakeNumber(in));
    state.hashes[input] = TakeNumber(in);
  }
  for (const auto& [kind, member] : kCursorKinds) {
    if (const auto pair = state.hashes.extract(static_cast<OrderInput>(kind))) state.cursor.*member = pair.mapped();
  }
  return state;
}

}  // namespace

std::string EncodeState(const State& state) {
  std::string bytes;
  PutVarint(state.seed, bytes);
  PutVarint(static_cast<uint64_t>(state.settings.shuffle), bytes);
  if (state.settings.has_pools()) {
    PutVarint(state.settings.shuffle_bytes, bytes);
    PutVarint(state.settings.lanes, bytes);
  }
  if (state.settings.shuffle == Shuffle::kShard) PutVarint(state.settings.shuffle_files, bytes);
  PutVarint(state.cursor.epoch, bytes);
  PutVarint(state.cursor.position, bytes);
  for (const auto& [input, hash] : state.hashes) {
    PutVarint(static_cast<uint64_t>(input), bytes);
    PutVarint(hash, bytes);
  }
  for (const auto& [kind, member] : kCursorKinds) {
    if (state.cursor.*member == 0) continue;
    PutVarint(kind, bytes);
    PutVarint(state.cursor.*member, bytes);
  }
  const uint64_t checksum = StableHash().AddText(bytes).value();
  bytes.append(reinterpret_cast<const char*>(&checksum), kChecksumBytes);
  return absl::StrCat(kPrefix, absl::WebSafeBase64Escape(bytes));
}

absl::StatusOr<State> DecodeState(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.size() > kPrefix.size() && absl::StartsWith(text, "sf") && text[2] > '1' && text[2] <= '9') {
    return InvalidArgument("the state ", Quoted(text), " is damaged, or from a newer shardfeed; upgrade the daemon, ",
                           "or start an epoch afresh with --epoch");
  }
  std::string bytes;
  if (absl::WebSafeBase64Unescape(absl::StripPrefix(text, kPrefix), &bytes)) {
    State state = Parse(bytes);
    // Encoding it again checks the prefix, the checksum and every spare bit at once.
    if (state.settings.shuffle <= Shuffle::kShard && state.settings.Validate().ok() && EncodeState(state) == text) {
      return state;
    }
  }
  return InvalidArgument("the state ", Quoted(text), " is damaged; pass a batch's whole state, unchanged, ",
                         "or start an epoch afresh with --epoch");
}

}  // namespace shardfeed::server
