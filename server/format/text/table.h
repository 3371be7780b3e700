#ifndef SHARDFEED_SERVER_FORMAT_TEXT_TABLE_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_TABLE_H_

// What one pass over a text file learns: where its rows are, and what each column holds.
#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "server/format/formats.h"

namespace shardfeed::server {

inline constexpr uint64_t kLongestRecord = 128 << 20;
inline constexpr size_t kDeepestJson = 128;
inline constexpr size_t kMostColumns = 65'536;

// A column is read as an array of these: a number, or a pointer and a size. Orders count it, so states depend on it.
inline constexpr uint64_t kTextElementSize = 16;

// The column of JSON's key "".
inline constexpr char kUnnamedKey[] = "unnamed";

// How a file is written.
struct Dialect {
  Format format = Format::kLines;
  char newline = '\n';
  bool is_crlf = false;
  char delimiter = ',';
  bool quotes = false;
  bool skips_spaces = false;  // Before each cell.
  bool decimal_point = true;
  bool decimal_comma = false;

  auto Fields() {
    return std::tie(format, newline, is_crlf, delimiter, quotes, skips_spaces, decimal_point, decimal_comma);
  }
};

// What a value can be.
enum class Seen : uint8_t {
  kMissing,       // JSON's null, or an absent key.
  kEmpty,         // An empty cell.
  kNotAvailable,  // A word such as NA, which stands for a missing value only among numbers.
  kBoolean,
  kInteger,
  kPointDecimal,
  kCommaDecimal,
  kOtherDecimal,  // It says nothing of the file's decimal mark.
  kDigits,        // An integer that would not come back as it was written, such as 007.
  kText,
  // These are counted beside the ones above.
  kFraction,  // A decimal that is not exactly an integer.
  kGrouped,   // A decimal such as 1.234, whose mark may part thousands.
  kIdLike,    // A decimal such as 12E3 in a CSV: with no mark and no sign, it may be an id.
  kScalar,
  kNumberList,  // Its items are counted too.
  kOtherList,
  kObject,
};
inline constexpr size_t kKindsSeen = static_cast<size_t>(Seen::kObject) + 1;

struct Sighting {
  uint64_t count = 0;
  uint64_t line = 0;  // Of the first,
  std::string text;   // and its start.

  auto Fields() { return std::tie(count, line, text); }
};

struct ColumnSurvey {
  static constexpr uint32_t kNoList = UINT32_MAX;

  std::vector<Sighting> sightings = std::vector<Sighting>(kKindsSeen);
  Sighting lowest;  // Among its finite numbers, written out whole.
  Sighting highest;
  uint64_t text_bytes = 0;  // Of its values as text.
  uint64_t longest_text = 0;
  std::vector<uint32_t> list_lengths;  // By row, up to the last that has a list of numbers.

  Sighting& operator[](Seen kind) { return sightings[static_cast<size_t>(kind)]; }
  const Sighting& operator[](Seen kind) const { return sightings[static_cast<size_t>(kind)]; }

  auto Fields() { return std::tie(sightings, lowest, highest, text_bytes, longest_text, list_lengths); }
};

struct TextTable {
  Dialect dialect;
  std::string copy_reason;                 // Why it is read from a copy in UTF-8, if it is.
  std::vector<uint64_t> row_starts = {0};  // In that UTF-8, and its size last. Blank lines may follow a row.
  std::vector<ColumnSurvey> columns;       // The last stands for any that the file lacks.
  std::vector<uint64_t> blanks_before;     // For each blank line that was skipped, the next row.

  uint64_t rows() const { return row_starts.size() - 1; }

  bool IsValid() const {
    return !row_starts.empty() && std::is_sorted(row_starts.begin(), row_starts.end()) &&
           std::all_of(columns.begin(), columns.end(), [this](const ColumnSurvey& column) {
             return column.sightings.size() == kKindsSeen && column.list_lengths.size() <= rows();
           });
  }

  auto Fields() { return std::tie(dialect, copy_reason, row_starts, columns, blanks_before); }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_TABLE_H_
