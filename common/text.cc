#include "common/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace shardfeed {
namespace {

constexpr absl::string_view kUnits = "KMGT";

// The length of the UTF-8 character that starts `text`, or 0.
size_t CharacterLength(absl::string_view text, bool allow_controls) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return allow_controls || absl::ascii_isprint(lead) ? 1 : 0;
  const size_t length = lead >= 0xF8 ? 0 : lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 0;
  if (length == 0 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3FU);
  }
  // These break a line, or turn the text after them around.
  if (!allow_controls && ((code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069))) return 0;
  const uint32_t least = length == 2 ? (allow_controls ? 0x80 : 0xA0) : length == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

std::string Escape(absl::string_view text, bool allow_controls) {
  std::string out;
  while (!text.empty()) {
    const size_t length = CharacterLength(text, allow_controls);
    if (length == 0) absl::StrAppendFormat(&out, "\\x%02x", static_cast<unsigned char>(text[0]));
    out.append(text.data(), length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (absl::ascii_tolower(letter) == absl::ascii_tolower(b[j]) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

size_t Characters(absl::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

absl::StatusOr<uint64_t> ParseCount(absl::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && end == text.data() + text.size()) return count;
  return InvalidArgument(Quoted(text), " is not a whole number from 0 to 2^64 - 1; write it in digits alone");
}

absl::StatusOr<uint64_t> ParseSize(absl::string_view text) {
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  const size_t digits = std::min(upper.find_first_not_of("0123456789."), upper.size());
  absl::string_view unit = absl::StripLeadingAsciiWhitespace(absl::string_view(upper).substr(digits));
  int power = 0;
  if (!unit.empty() && kUnits.find(unit[0]) != absl::string_view::npos) {
    power = static_cast<int>(kUnits.find(unit[0])) + 1;
    unit.remove_prefix(1);
    absl::ConsumePrefix(&unit, "I");
  }
  absl::ConsumePrefix(&unit, "B");
  double number = 0;
  const auto [end, error] = std::from_chars(upper.data(), upper.data() + digits, number);
  const double bytes = std::ldexp(number, 10 * power);
  const bool splits_a_byte = power == 0 && upper.find('.') != std::string::npos;
  if (error != std::errc() || end != upper.data() + digits || !unit.empty() || splits_a_byte || bytes > 0x1p62) {
    return InvalidArgument(Quoted(text), " is not a size; write bytes, or a number with K, M, G or T, such as 512M");
  }
  return static_cast<uint64_t>(bytes);
}

std::string FormatCount(uint64_t count) {
  std::string text = absl::StrCat(count);
  for (size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, ",");
  return text;
}

std::string CountOf(uint64_t count, absl::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatRanks(std::span<const uint64_t> ranks, uint64_t unlisted) {
  constexpr size_t kMostRuns = 64;
  std::vector<std::string> runs;
  size_t first = 0;
  for (size_t last = 0; first < ranks.size() && runs.size() < kMostRuns; first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(
        absl::StrCat(ranks[first], last > first ? absl::StrCat(last > first + 1 ? "-" : ", ", ranks[last]) : ""));
  }
  const uint64_t more = ranks.size() - first + unlisted;
  return absl::StrCat(ranks.size() + unlisted == 1 ? "rank " : "ranks ", absl::StrJoin(runs, ", "),
                      more > 0 ? absl::StrCat(" and ", FormatCount(more), " more") : "");
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return absl::StrFormat("%.1f %ciB", value, kUnits[unit]);
}

std::string SizeSetting(uint64_t bytes) {
  size_t power = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && power < kUnits.size(); ++power) bytes /= 1024;
  return absl::StrCat(bytes, power == 0 ? "" : kUnits.substr(power - 1, 1));
}

std::string FormatShape(std::span<const uint64_t> shape) { return absl::StrCat("[", absl::StrJoin(shape, ", "), "]"); }

std::string Printable(absl::string_view text) { return Escape(text, false); }

std::string ValidUtf8(absl::string_view text) { return Escape(text, true); }

std::string Quoted(absl::string_view text) {
  constexpr size_t kLongest = 300;
  return absl::StrCat("'", Printable(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

std::string DoubleQuoted(absl::string_view text) {
  std::string out = "\"";
  for (const char letter : ValidUtf8(text)) {
    if (letter == '"' || letter == '\\') out += '\\';
    out += absl::ascii_iscntrl(letter) ? absl::StrFormat("\\u%04x", letter) : std::string(1, letter);
  }
  return out + "\"";
}

std::string QuotedList(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 20;
  if (names.empty()) return "none";
  std::string out;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    absl::StrAppend(&out, i == 0 ? "" : i + 1 == names.size() ? " and " : ", ", Quoted(names[i]));
  }
  if (names.size() > kMostShown) absl::StrAppend(&out, " and ", FormatCount(names.size() - kMostShown), " more");
  return out;
}

std::string NearestName(absl::string_view name, const std::vector<std::string>& known) {
  return *std::min_element(known.begin(), known.end(), [name](const std::string& a, const std::string& b) {
    return EditDistance(name, a) < EditDistance(name, b);
  });
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows, absl::string_view prefix) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Characters(row[i]));
  }
  std::string out;
  for (const auto& row : rows) {
    std::string line(prefix);
    for (size_t i = 0; i < row.size(); ++i) line += row[i] + std::string(widths[i] - Characters(row[i]) + 2, ' ');
    absl::StrAppend(&out, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return out;
}

}  // namespace shardfeed
