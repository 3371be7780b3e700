#include "server/format/text/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

constexpr size_t kLongestNumber = 400;

absl::string_view Trim(absl::string_view text) {
  while (!text.empty() && static_cast<uint8_t>(text.front()) <= ' ') text.remove_prefix(1);
  while (!text.empty() && static_cast<uint8_t>(text.back()) <= ' ') text.remove_suffix(1);
  return text;
}

bool IsAmong(absl::string_view text, std::initializer_list<absl::string_view> words) {
  return std::any_of(words.begin(), words.end(),
                     [text](absl::string_view word) { return absl::EqualsIgnoreCase(text, word); });
}

bool IsNotAvailable(absl::string_view text) {
  return text.size() <= 4 && !absl::ascii_isdigit(text.back()) &&
         IsAmong(text, {"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "?"});
}

size_t SkipDigits(absl::string_view text, size_t at) {
  while (at < text.size() && text[at] >= '0' && text[at] <= '9') ++at;
  return at;
}

template <typename T>
bool ParseWhole(absl::string_view text, T& out) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), out);
  return error == std::errc() && end == text.end();
}

bool ParseDecimal(absl::string_view text, double& out) {
  return ParseWhole(text, out) || absl::SimpleAtod(absl::StrReplaceAll(text, {{",", "."}}), &out);
}

Classified ClassifyWord(absl::string_view text, const Dialect& dialect) {
  if (text.size() > 9) return {Seen::kText};
  if (IsAmong(text, {"true", "false"})) return {Seen::kBoolean};
  if (IsAmong(text, {"inf", "+inf", "-inf", "infinity", "-infinity"})) return {Seen::kPointDecimal, HUGE_VALL};
  if (dialect.syntax == Syntax::kJsonl && text == "NaN") return {Seen::kPointDecimal, HUGE_VALL};  // As Python writes.
  if (IsAmong(text, {"nan", "-nan"})) return {Seen::kNan};
  return {IsNotAvailable(text) ? Seen::kNotAvailable : Seen::kText};
}

template <typename T>
bool PutAs(T value, DType dtype, std::byte* out) {
  if (dtype == DType::kBool && value != 0 && value != 1) return false;
  if (dtype != kDTypeOf<T>) {
    return CastNumbers(*kDTypeOf<T>, reinterpret_cast<const std::byte*>(&value), 1, dtype, out).ok();
  }
  std::memcpy(out, &value, sizeof(T));
  return true;
}

// The usual list: plain integers of up to 18 digits. False for any other.
bool ParseIntegers(absl::string_view list, std::vector<int64_t>& numbers) {
  numbers.resize(list.size() / 2);
  size_t count = 0;
  if (list.size() < 3 || list.back() != ']') return false;
  for (const char* at = list.data() + 1; at != list.end();) {
    at += *at == ' ' ? 1 : 0;
    const bool is_negative = *at == '-';
    const char* const first = at += is_negative ? 1 : 0;
    uint64_t size = 0;
    for (; static_cast<uint8_t>(*at - '0') < 10; ++at) size = 10 * size + (*at - '0');
    if (at == first || at - first > 18 || (*at != ',' && at + 1 != list.end())) return false;
    numbers[count++] = is_negative ? -static_cast<int64_t>(size) : static_cast<int64_t>(size);
    ++at;
  }
  numbers.resize(count);
  return true;
}

}  // namespace

Classified Classify(absl::string_view text, const Dialect& dialect) {
  constexpr size_t kShortestPhoneNumber = 8;
  text = Trim(text);
  if (text.empty()) return {Seen::kEmpty};
  if (text.size() > kLongestNumber) return {Seen::kText};
  const size_t first = text[0] == '-' || text[0] == '+' ? 1 : 0;
  const size_t whole_end = SkipDigits(text, first);
  const char mark = whole_end < text.size() ? text[whole_end] : '\0';
  const bool has_mark = (mark == '.' && dialect.decimal_point) || (mark == ',' && dialect.decimal_comma);
  size_t end = has_mark ? SkipDigits(text, whole_end + 1) : whole_end;
  if (end - first == (has_mark ? 1 : 0)) return ClassifyWord(text, dialect);
  if (end + 1 < text.size() && (text[end] == 'e' || text[end] == 'E')) {
    const size_t exponent = end + (text[end + 1] == '-' || text[end + 1] == '+' ? 2 : 1);
    if (SkipDigits(text, exponent) > exponent) end = SkipDigits(text, exponent);
  }
  if (end < text.size()) return {Seen::kText};

  const bool is_id = (text[first] == '0' && whole_end - first > 1) ||
                     (text[0] == '+' && end == whole_end && end > kShortestPhoneNumber);
  if (uint64_t size = 0;
      end == whole_end && ParseWhole(text.substr(first), size) && (text[0] != '-' || size <= uint64_t{1} << 63)) {
    return {is_id ? Seen::kDigits : Seen::kInteger, static_cast<long double>(size) * (text[0] == '-' ? -1 : 1)};
  }
  double value = 0;
  ParseDecimal(text, value);
  return {is_id || end == whole_end ? Seen::kDigits : mark == ',' ? Seen::kCommaDecimal : Seen::kPointDecimal, value};
}

bool IsFormattedNumber(absl::string_view text) {
  constexpr size_t kLongestFormatted = 40;
  if (text.size() > kLongestFormatted) return false;
  const auto take_start = [&text](std::initializer_list<absl::string_view> starts) {
    return std::ranges::any_of(starts, [&](absl::string_view start) { return absl::ConsumePrefix(&text, start); });
  };
  const auto take_signs = [&] {
    while (take_start({" ",   "\u00A0", "-",   "+",   "(",   ")",   "R$",  "$",   "€",   "£",
                       "¥",   "₹",      "₩",   "₽", "%",   "kr",  "zł",  "Kč",  "USD", "EUR",
                       "GBP", "JPY",    "CNY", "CHF", "INR", "CAD", "AUD", "BRL", "SEK", "PLN"})) {
      continue;
    }
  };
  const auto take_digits = [&text] {
    const size_t digits = SkipDigits(text, 0);
    text.remove_prefix(digits);
    return digits;
  };
  take_signs();
  if (take_digits() == 0) return false;
  for (absl::string_view before = text; take_start({",", ".", " ", "'", "\u00A0", "\u202F", "’"}); before = text) {
    if (take_digits() == 3) continue;
    text = before;
    break;
  }
  if (take_start({",", "."}) && take_digits() == 0) return false;
  take_signs();
  return text.empty();
}

bool LacksNumber(const Cell& cell) {
  if (cell.type != Cell::Type::kPlain) return cell.type == Cell::Type::kMissing;
  const absl::string_view text = Trim(cell.text);
  return text.empty() || IsNotAvailable(text);
}

bool ToNumber(absl::string_view text, DType dtype, std::byte* out) {
  text = Trim(text);
  if (!text.empty() && text[0] == '+') text.remove_prefix(1);
  const bool is_whole = IsWhole(dtype);
  if (int64_t number = 0; is_whole && ParseWhole(text, number)) return PutAs(number, dtype, out);
  if (uint64_t number = 0; is_whole && ParseWhole(text, number)) return PutAs(number, dtype, out);
  if (double number = 0; ParseDecimal(text, number)) {
    return (!is_whole || (number == std::trunc(number) && std::abs(number) <= 0x1p53)) && PutAs(number, dtype, out);
  }
  return IsAmong(text, {"true", "false"}) && PutAs(int64_t{text.size() == 4}, dtype, out);
}

bool AppendNumbers(absl::string_view list, DType dtype, std::string& out) {
  const size_t width = DTypeSize(dtype);
  size_t end = out.size();
  if (thread_local std::vector<int64_t> integers; IsInteger(dtype) && ParseIntegers(list, integers)) {
    out.resize(end + integers.size() * width);
    return CastNumbers(DType::kInt64, reinterpret_cast<const std::byte*>(integers.data()), integers.size(), dtype,
                       reinterpret_cast<std::byte*>(&out[end]))
        .ok();
  }
  out.resize(end + (std::count(list.begin(), list.end(), ',') + 1) * width);
  bool all_fit = list.size() >= 2;
  if (all_fit) {
    ForEachItem(list, [&](absl::string_view item) {
      all_fit &= ToNumber(item, dtype, reinterpret_cast<std::byte*>(&out[end]));
      end += width;
    });
  }
  out.resize(end);
  return all_fit;
}

}  // namespace shardfeed::server
