#ifndef SHARDFEED_SERVER_FORMAT_TEXT_CELLS_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_CELLS_H_

// One value of a text file: what it is, and what it comes to in a given type.
#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/format/text/text_index.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

struct Classified {
  Seen kind;
  long double value = 0;  // Of a number. It holds every 64-bit integer exactly.

  bool is_number() const { return kind >= Seen::kInteger && kind <= Seen::kDigits; }
};

// Of a kPlain or kLiteral cell's text. Spaces around it do not count.
Classified Classify(absl::string_view text, const Dialect& dialect);

// Whether text is a number with a currency sign, marks for thousands or a decimal comma.
bool IsFormattedNumber(absl::string_view text);

// Whether a cell has no value that is a number or a boolean.
bool LacksNumber(const Cell& cell);

// Calls visit(text) for each item of a list that holds no list, object or string.
template <typename Visit>
void ForEachItem(absl::string_view list, Visit visit) {
  list = list.substr(1, list.size() - 2);
  if (list.find_first_not_of(" \t\r\n") == absl::string_view::npos) return;
  for (size_t start = 0, end = 0; end < list.size(); start = end + 1) {
    for (end = start; end < list.size() && list[end] != ',';) ++end;
    visit(list.substr(start, end - start));
  }
}

// Writes a number or a boolean as `dtype`. False if it is neither, does not fit, or would lose its fraction.
bool ToNumber(absl::string_view text, DType dtype, std::byte* out);

// The same for each item of a list.
bool AppendNumbers(absl::string_view list, DType dtype, std::string& out);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_CELLS_H_
