#include "server/format/array/python_literal.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "server/storage/decoding.h"

namespace shardfeed::server {
namespace {

using Kind = PythonLiteral::Kind;

class Parser {
 public:
  Parser(absl::string_view text, bool is_utf8) : rest_(text), is_utf8_(is_utf8) {}

  bool IsAtEnd() const { return absl::StripAsciiWhitespace(rest_).empty(); }

  bool Parse(PythonLiteral& out, int depth) {
    constexpr int kDeepest = 64;
    if (depth > kDeepest) return false;
    for (const absl::string_view brackets : {"()", "[]", "{}"}) {
      if (Take(brackets[0])) return ParseItems(brackets[1], out, depth);
    }
    for (const char quote : {'\'', '"'}) {
      if (Take(quote)) return ParseString(quote, out);
    }
    for (; !rest_.empty() && absl::ascii_isalnum(rest_[0]); rest_.remove_prefix(1)) out.text += rest_[0];
    return !out.text.empty();
  }

 private:
  bool Take(char letter) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, {&letter, 1});
  }

  bool ParseItems(char closer, PythonLiteral& out, int depth) {
    out.kind = closer == '}' ? Kind::kDictionary : Kind::kSequence;
    while (!Take(closer)) {
      if (!Parse(out.items.emplace_back(), depth + 1)) return false;
      if (closer == '}' && !(Take(':') && Parse(out.items.emplace_back(), depth + 1))) return false;
      if (!Take(',')) return Take(closer);
    }
    return true;
  }

  bool ParseString(char quote, PythonLiteral& out) {
    out.kind = Kind::kString;
    while (rest_.size() > 1 && rest_[0] != quote) {
      const bool is_escape = absl::ConsumePrefix(&rest_, "\\");
      const char letter = rest_[0];
      rest_.remove_prefix(1);
      uint32_t code = static_cast<uint8_t>(letter);
      if (is_escape) {
        const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
        code = letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'r' ? '\r' : code;
        if (digits > rest_.size() || (digits > 0 && !absl::SimpleHexAtoi(rest_.substr(0, digits), &code))) return false;
        rest_.remove_prefix(digits);
      }
      is_utf8_ && !is_escape ? out.text.push_back(letter) : AppendUtf8(code, out.text);
    }
    return absl::ConsumePrefix(&rest_, {&quote, 1});
  }

  absl::string_view rest_;
  const bool is_utf8_;
};

}  // namespace

const PythonLiteral* PythonLiteral::Find(absl::string_view key) const {
  for (size_t i = 0; kind == Kind::kDictionary && i < items.size(); i += 2) {
    if (items[i].text == key) return &items[i + 1];
  }
  return nullptr;
}

std::optional<PythonLiteral> ParsePythonLiteral(absl::string_view text, bool is_utf8) {
  Parser parser(text, is_utf8);
  PythonLiteral literal;
  return parser.Parse(literal, 0) && parser.IsAtEnd() ? std::optional(std::move(literal)) : std::nullopt;
}

}  // namespace shardfeed::server
