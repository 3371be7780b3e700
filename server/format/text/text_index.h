#ifndef SHARDFEED_SERVER_FORMAT_TEXT_TEXT_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_TEXT_INDEX_H_

// What one pass over a text file learns: where its rows are, and what each column holds.
#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "server/format/shard.h"
#include "server/format/text/text_options.h"
#include "server/format/tree.h"
#include "server/format/values.h"

namespace shardfeed::server {

inline constexpr uint64_t kLongestRecord = 128 << 20;
inline constexpr size_t kVeryLongRow = 4 << 20;  // Its short cells are kept in the index.
inline constexpr size_t kDeepestJson = 128;
inline constexpr size_t kMostColumns = 65'536;

// The columns of JSON's key "", of a line of JSON that is no object, and of a file of lines.
inline constexpr char kUnnamedKey[] = "unnamed";
inline constexpr char kBareValueKey[] = "data";
inline constexpr char kLineColumn[] = "text";

enum class Syntax : uint8_t { kJsonl, kCsv, kTsv, kLines };

inline bool IsDelimited(Syntax syntax) { return syntax == Syntax::kCsv || syntax == Syntax::kTsv; }

// How a file is written.
struct Dialect {
  Syntax syntax = Syntax::kLines;
  char newline = '\n';
  bool is_crlf = false;
  char delimiter = ',';
  bool quotes = false;
  bool skips_spaces = false;  // Before each cell.
  bool decimal_point = true;
  bool decimal_comma = false;
  bool is_list = false;  // The records are the items of one JSON list, and not lines.

  auto Fields() {
    return std::tie(syntax, newline, is_crlf, delimiter, quotes, skips_spaces, decimal_point, decimal_comma, is_list);
  }
};

// What a value can be.
enum class Seen : uint8_t {
  kMissing,       // JSON's null, or an absent key.
  kEmpty,         // An empty cell.
  kNotAvailable,  // A word such as NA, which stands for a missing value only among numbers.
  kNan,           // A number, unless the field has a default.
  kBoolean,
  kInteger,
  kPointDecimal,
  kCommaDecimal,
  kOtherDecimal,  // It says nothing of the file's decimal mark.
  kDigits,        // An integer that would not come back as it was written, such as 007.
  kText,
  // These are counted beside the ones above.
  kFraction,   // A decimal that is not exactly an integer.
  kGrouped,    // A decimal such as 1.234, whose mark may part thousands.
  kIdLike,     // A decimal such as 12E3 in a CSV: with no mark and no sign, it may be an id.
  kFormatted,  // Text such as 1,234.50 or $12.
  kNullItem,   // A null in a list of numbers.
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
  std::vector<Sighting> sightings = std::vector<Sighting>(kKindsSeen);
  Sighting lowest;  // Among its finite numbers, written out whole.
  Sighting highest;
  uint64_t text_bytes = 0;  // Of its values as text.
  uint64_t longest_text = 0;
  uint64_t list_items = 0;  // In its lists of numbers.
  uint64_t shortest_list = UINT64_MAX;
  uint64_t longest_list = 0;

  Sighting& operator[](Seen kind) { return sightings[static_cast<size_t>(kind)]; }
  const Sighting& operator[](Seen kind) const { return sightings[static_cast<size_t>(kind)]; }

  auto Fields() {
    return std::tie(sightings, lowest, highest, text_bytes, longest_text, list_items, shortest_list, longest_list);
  }
};

struct Cell {
  enum class Type : uint8_t {
    kMissing,
    kPlain,    // A CSV's cell, or a line.
    kString,   // JSON's, unescaped.
    kLiteral,  // JSON's numbers and booleans.
    kList,     // As JSON writes it, like the next.
    kObject,
  };

  Type type = Type::kMissing;
  absl::string_view text;
};

// A short cell of a very long row, which can then be had without reading the row.
struct KeptCell {
  uint64_t row = 0;
  uint32_t column = 0;
  Cell::Type type = Cell::Type::kMissing;

  bool is_kept = false;  // Or else it is too long itself.
  std::string text;

  auto Fields() { return std::tie(row, column, type, is_kept, text); }
};

// From a row on, how far its line is ahead of its number.
struct LineShift {
  uint64_t row = 0;
  uint64_t shift = 0;
  auto Fields() { return std::tie(row, shift); }
};

// It wraps round where rows share a line.
inline uint64_t LineOf(uint64_t row, const std::vector<LineShift>& shifts) {
  return row + std::prev(std::ranges::upper_bound(shifts, row, {}, &LineShift::row))->shift;
}

// What was made of a file that is one JSON document, where 'records' did not say.
struct DocumentGuess {
  enum class Kind : uint8_t { kNone, kUnwrapped, kOneSample };

  Kind kind = Kind::kNone;
  std::string key;  // Of its one list of objects, if it has that.

  auto Fields() { return std::tie(kind, key); }
};

// The arrays are the columns. The last stands for any that the file lacks, and has no name.
struct TextIndex : Tree {
  Dialect dialect;
  std::string copy_reason;              // Why it is read from a copy in UTF-8, if it is.
  std::vector<ColumnSurvey> columns;    // By array.
  std::vector<uint64_t> blanks_before;  // For each blank line that was skipped, the next row.
  std::vector<KeptCell> kept_cells;     // All that the very long rows have, by row.
  BadLines bad_lines;
  std::vector<LineShift> line_shifts;  // Only if source_row gives lines.
  uint64_t text_size = 0;
  DocumentGuess guess;

  uint64_t rows() const { return arrays[0].shape[0]; }

  bool IsValid() const {
    const auto is_column = [this](const Array& array) {
      return array.shape.size() == 1 && array.shape == arrays[0].shape;
    };
    const auto is_whole = [](const ColumnSurvey& column) { return column.sightings.size() == kKindsSeen; };
    const auto is_cell = [this](const KeptCell& cell) { return cell.column < columns.size(); };
    const auto is_array = [](const Entry& entry) { return entry.kind == Entry::Kind::kArray; };
    return Tree::IsValid() && (line_shifts.empty() || line_shifts[0].row == 0) &&
           (bad_lines.count == 0) == bad_lines.first.empty() && !columns.empty() && columns.size() == arrays.size() &&
           std::all_of(arrays.begin(), arrays.end(), is_column) &&
           std::all_of(columns.begin(), columns.end(), is_whole) &&
           std::all_of(kept_cells.begin(), kept_cells.end(), is_cell) &&
           std::all_of(entries.begin(), entries.end(), is_array);
  }

  auto Fields() {
    return std::tuple_cat(Tree::Fields(), std::tie(dialect, copy_reason, columns, blanks_before, kept_cells, bad_lines,
                                                   line_shifts, text_size, guess));
  }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_TEXT_INDEX_H_
