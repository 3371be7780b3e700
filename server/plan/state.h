// Resume states. Every later release must open one and resume the same order: docs/algorithms.md gives the format.
#ifndef SHARDFEED_SERVER_PLAN_STATE_H_
#define SHARDFEED_SERVER_PLAN_STATE_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/plan/order_spec.h"
#include "server/plan/schedule.h"

namespace shardfeed::server {

// What decides the order but is too long to store, so that a state holds its hash. The numbers are stored.
enum class OrderInput : uint8_t {
  kFingerprint = 1,
  kSampleRange = 2,
  kSubset = 3,
  kWindow = 4,
  kLengthFilter = 5,
  kBatching = 6,
  kMixture = 7,
  kWeights = 8,
  kUnreadLengths = 9,
  kWeightValues = 10,
  kEncoders = 11,
  kPhases = 12,  // Those that have begun.
};

// An input that is at its default is left out, so a new kind of input changes no state that does not use it.
using OrderHashes = std::map<OrderInput, uint64_t>;

struct State {
  uint64_t seed = 0;
  ShuffleSettings settings;  // Normalized.
  Cursor cursor;
  OrderHashes hashes;

  bool operator==(const State&) const = default;
};

// Letters, digits, '-' and '_' only.
std::string EncodeState(const State& state);

// Ignores white space around the text.
absl::StatusOr<State> DecodeState(absl::string_view text);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_STATE_H_
