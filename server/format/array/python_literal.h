#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_PYTHON_LITERAL_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_PYTHON_LITERAL_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

// As much of Python's notation as the header of a .npy file has.
struct PythonLiteral {
  enum class Kind : uint8_t { kString, kWord, kSequence, kDictionary };

  Kind kind = Kind::kWord;
  std::string text;                  // A string in UTF-8, or a number or name as written.
  std::vector<PythonLiteral> items;  // A dictionary's are keys and values in turn.

  // Null if it is no dictionary, or has no such key.
  const PythonLiteral* Find(absl::string_view key) const;
};

// Nothing unless the text is one literal. It is in Latin-1 unless `is_utf8`.
std::optional<PythonLiteral> ParsePythonLiteral(absl::string_view text, bool is_utf8);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_PYTHON_LITERAL_H_
