#include "server/dataset/subset/expression.h"

#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

constexpr size_t kLongestExpression = 64 << 10;
constexpr size_t kDeepestExpression = 32;
constexpr size_t kMostComparisons = 256;

class ExpressionParser {
 public:
  explicit ExpressionParser(absl::string_view text) : rest_(text) {}

  absl::StatusOr<Expression> Whole() {
    SF_ASSIGN_OR_RETURN(Expression expression, Joined(Kind::kOr, 0));
    if (!Next().empty()) return Expected("'and', 'or' or the end");
    return expression;
  }

 private:
  using Kind = Expression::Kind;
  using Operand = Expression::Operand;

  static bool IsInName(char letter) {
    return absl::ascii_isalnum(letter) || !absl::ascii_isascii(letter) || absl::StrContains("_/.", letter);
  }

  absl::string_view Next() { return rest_ = absl::StripLeadingAsciiWhitespace(rest_); }
  bool Take(absl::string_view sign) { return absl::StartsWith(Next(), sign) && absl::ConsumePrefix(&rest_, sign); }

  bool TakeWord(absl::string_view word) {
    if (!absl::StartsWithIgnoreCase(Next(), word) || (rest_.size() > word.size() && IsInName(rest_[word.size()]))) {
      return false;
    }
    rest_.remove_prefix(word.size());
    return true;
  }

  absl::Status Expected(absl::string_view what) {
    return InvalidArgument("it needs ", what,
                           Next().empty() ? " at its end" : " where it has " + Quoted(rest_.substr(0, 20)),
                           R"(; write it as in: score >= 3 and lang in ["en", "de"])");
  }

  absl::StatusOr<Expression> Joined(Kind kind, size_t depth) {
    Expression joined{kind};
    do {
      SF_ASSIGN_OR_RETURN(joined.children.emplace_back(),
                          kind == Kind::kOr ? Joined(Kind::kAnd, depth) : Factor(depth));
    } while (TakeWord(kind == Kind::kOr ? "or" : "and"));
    return joined.children.size() == 1 ? std::move(joined.children[0]) : std::move(joined);
  }

  absl::StatusOr<Expression> Factor(size_t depth) {
    if (depth > kDeepestExpression) return InvalidArgument("it nests over ", kDeepestExpression, " deep; flatten it");
    if (TakeWord("not")) {
      SF_ASSIGN_OR_RETURN(Expression negated, Factor(depth + 1));
      return Expression{Kind::kNot, {std::move(negated)}};
    }
    if (!Take("(")) return Comparison();
    SF_ASSIGN_OR_RETURN(Expression inner, Joined(Kind::kOr, depth + 1));
    if (!Take(")")) return Expected("a closing bracket");
    return inner;
  }

  std::optional<uint8_t> TakeSign() {
    constexpr uint8_t kLess = Expression::kLess;
    constexpr uint8_t kEqual = Expression::kEqual;
    constexpr uint8_t kGreater = Expression::kGreater;
    constexpr uint8_t kOther = kLess | kGreater | Expression::kUnordered;
    constexpr std::array<std::pair<absl::string_view, uint8_t>, 8> kSigns = {{{"==", kEqual},
                                                                              {"!=", kOther},
                                                                              {"<>", kOther},
                                                                              {"<=", kLess | kEqual},
                                                                              {">=", kGreater | kEqual},
                                                                              {"<", kLess},
                                                                              {">", kGreater},
                                                                              {"=", kEqual}}};
    for (const auto& [sign, outcomes] : kSigns) {
      if (Take(sign)) return outcomes;
    }
    return std::nullopt;
  }

  absl::Status CountComparison(const Operand& first) {
    if (!first.field) {
      return InvalidArgument(
          "one of its conditions names no field; write a field's name without quotes, or in `backticks`");
    }
    if (++comparisons_ <= kMostComparisons) return absl::OkStatus();
    return InvalidArgument("it has over ", kMostComparisons, " comparisons; list values with 'in'");
  }

  // As in Python, 1 < x < 5 is two.
  absl::StatusOr<Expression> Comparison() {
    SF_ASSIGN_OR_RETURN(Operand left, ReadOperand());
    const bool is_negated = TakeWord("not");
    if (TakeWord("in")) return List(std::move(left), is_negated);
    if (is_negated) return Expected("'in'");
    Expression all{Kind::kAnd};
    while (const std::optional<uint8_t> outcomes = TakeSign()) {
      SF_ASSIGN_OR_RETURN(Operand right, ReadOperand());
      Expression& pair = all.children.emplace_back(Expression{Kind::kCompare, {}, {left, right}, *outcomes});
      if (!left.field) {
        std::swap(pair.operands[0], pair.operands[1]);
        const uint8_t sides = *outcomes & (Expression::kLess | Expression::kGreater);
        if (sides == Expression::kLess || sides == Expression::kGreater) {
          pair.outcomes ^= Expression::kLess | Expression::kGreater;
        }
      }
      SF_RETURN_IF_ERROR(CountComparison(pair.operands[0]));
      left = std::move(right);
    }
    if (!all.children.empty()) return all;
    SF_RETURN_IF_ERROR(CountComparison(left));
    return Expression{Kind::kFlag, {}, {std::move(left)}};
  }

  absl::StatusOr<Expression> List(Operand field, bool is_negated) {
    SF_RETURN_IF_ERROR(CountComparison(field));
    const absl::string_view closing = Take("[") ? "]" : Take("(") ? ")" : "";
    if (closing.empty()) return Expected("a list in brackets");
    Expression list{Kind::kIn, {}, {std::move(field)}};
    while (!Take(closing)) {
      SF_ASSIGN_OR_RETURN(list.operands.emplace_back(), ReadOperand());
      if (const std::optional<std::string>& name = list.operands.back().field) {
        return InvalidArgument("its list has ", Quoted(*name), " without quotes; put text in quotes");
      }
      if (!Take(",") && !absl::StartsWith(rest_, closing)) return Expected("a comma or a closing bracket");
    }
    return is_negated ? Expression{Kind::kNot, {std::move(list)}} : std::move(list);
  }

  absl::StatusOr<std::string> ReadQuoted() {
    std::string text;
    for (size_t i = 1; i < rest_.size(); ++i) {
      if (rest_[i] == rest_[0]) {
        rest_.remove_prefix(i + 1);
        return text;
      }
      if (rest_[i] == '\\' && (++i == rest_.size() || !absl::StrContains("\\\"'`", rest_[i]))) {
        return InvalidArgument("a backslash in it escapes no quote or backslash; write it twice");
      }
      text += rest_[i];
    }
    return Expected("a closing quote");
  }

  absl::StatusOr<Operand> ReadOperand() {
    if (Next().empty()) return Expected("a field or a value");
    if (const char quote = rest_[0]; absl::StrContains("\"'`", quote)) {
      SF_ASSIGN_OR_RETURN(std::string text, ReadQuoted());
      return quote == '`' ? Operand{.field = std::move(text)} : Operand{.text = std::move(text)};
    }
    if (TakeWord("true")) return Operand{.number = 1};
    if (TakeWord("false")) return Operand{.number = 0};
    const bool is_number = absl::ascii_isdigit(rest_[0]) || absl::StrContains("+-.", rest_[0]);
    size_t size = is_number ? 1 : 0;
    const auto is_exponent_sign = [&] {
      return is_number && absl::StrContains("+-", rest_[size]) && absl::ascii_tolower(rest_[size - 1]) == 'e';
    };
    while (size < rest_.size() && (IsInName(rest_[size]) || is_exponent_sign())) ++size;
    const absl::string_view word = rest_.substr(0, size);
    Operand operand;
    if (int64_t whole = 0; is_number && absl::SimpleAtoi(word, &whole)) {
      operand.number = whole;
    } else if (uint64_t large = 0; is_number && absl::SimpleAtoi(word, &large)) {
      operand.number = large;
    } else if (double real = 0; is_number && absl::SimpleAtod(word, &real) && !std::isnan(real)) {
      operand.number = real;
    } else if (is_number || word.empty()) {
      return Expected("a field or a value");
    } else {
      operand.field = std::string(word);
    }
    rest_.remove_prefix(size);
    return operand;
  }

  absl::string_view rest_;
  size_t comparisons_ = 0;
};

}  // namespace

absl::StatusOr<Expression> Expression::Parse(absl::string_view text) {
  if (text.size() <= kLongestExpression) return ExpressionParser(text).Whole();
  return InvalidArgument("it is over ", FormatSize(kLongestExpression),
                         " long; shorten it, or declare a subset with a 'list'");
}

}  // namespace shardfeed::server
