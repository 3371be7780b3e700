#ifndef SHARDFEED_SERVER_DATASET_SUBSET_EXPRESSION_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_EXPRESSION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

// A condition on a sample's scalar fields, as docs/long-runs.md defines it.
struct Expression {
  enum class Kind : uint8_t { kOr, kAnd, kNot, kCompare, kIn, kFlag };
  // The outcomes that satisfy a comparison, as bits.
  enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

  // A field, a text or else a number.
  struct Operand {
    std::optional<std::string> field;
    std::optional<std::string> text;
    long double number = 0;
  };

  // Errors give the place in the text, and the way out.
  static absl::StatusOr<Expression> Parse(absl::string_view text);

  Kind kind = Kind::kFlag;
  std::vector<Expression> children;
  std::vector<Operand> operands;  // The first is a field. For kIn the others are not.
  uint8_t outcomes = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_EXPRESSION_H_
