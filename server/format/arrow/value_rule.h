#ifndef SHARDFEED_SERVER_FORMAT_ARROW_VALUE_RULE_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_VALUE_RULE_H_

#include <optional>
#include <span>

#include "server/format/format.h"

namespace shardfeed::server::columnar {

// A ValueRule's fallback is one of these letters, and then the bytes.
enum class Fallback : char {
  kValue = 'v',   // Stands in for a whole row's value.
  kNumber = 'n',  // Stands in for each null number, and makes a null list empty.
};

// A ChooseRule. Columns must have one type in all files that give them any.
absl::StatusOr<std::optional<ValueRule>> ChooseColumnRule(const FieldRequest& request, std::span<const Column> columns);

// A number as JSON writes it, as `dtype`. Nothing if it is not one of its values.
std::optional<std::string> NumberBytes(absl::string_view text, DType dtype);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_VALUE_RULE_H_
