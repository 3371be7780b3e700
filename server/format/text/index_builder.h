// Private to scanner.cc.
#ifndef SHARDFEED_SERVER_FORMAT_TEXT_INDEX_BUILDER_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_INDEX_BUILDER_H_

#include <algorithm>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/base/table.h"
#include "server/format/text/dialect.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"
#include "server/format/text/surveyor.h"
#include "server/format/text/text_options.h"

namespace shardfeed::server {

// Takes a file's records in turn, and makes its index. Errors do not give the place.
class IndexBuilder {
 public:
  IndexBuilder(const Dialect& dialect, const TextOptions& options, TableWriter<uint64_t>& row_starts)
      : options_(options), row_starts_(row_starts) {
    index_.dialect = dialect;

    if (dialect.syntax == Syntax::kLines) AddColumn(kLineColumn);
  }

  absl::Status Add(absl::string_view record, uint64_t offset, uint64_t line) {
    const Dialect& dialect = index_.dialect;
    SF_RETURN_IF_ERROR(CheckText(record));
    const bool has_begun = dialect.syntax == Syntax::kLines || (IsDelimited(dialect.syntax) && header_);
    if (IsBlank(record) && !(has_begun && options_.keeps_blank_lines.value_or(false))) {
      if (has_begun || dialect.syntax == Syntax::kJsonl) index_.blanks_before.push_back(rows());
      return absl::OkStatus();
    }
    if (IsDelimited(dialect.syntax) && !header_) {
      SF_ASSIGN_OR_RETURN(header_, ReadHeader(splitter_.Split(record, dialect), dialect, options_));
      for (const std::string& name : header_->names) AddColumn(name);
      if (header_->is_first_row) {
        header_text_ = std::string(record);
        return absl::OkStatus();
      }
    }
    if (rows() == 0 || line - rows() != line_shifts_.back().shift) line_shifts_.push_back({rows(), line - rows()});
    if (dialect.syntax == Syntax::kLines) {
      columns_[0].Add({Cell::Type::kPlain, record}, line);
    } else {
      SF_RETURN_IF_ERROR(dialect.syntax == Syntax::kJsonl ? AddJson(record, line) : AddCells(record, line));
    }
    row_starts_.Add(offset);
    return absl::OkStatus();
  }

  // For JSON: whatever is no object is a bad line.
  void ExpectObjects() { has_objects_ = true; }

  // Whether a fault now is one of a row, and not of the header.
  bool is_among_rows() const { return !IsDelimited(index_.dialect.syntax) || header_; }

  // Why Add would refuse a row, which it finds out only part of the way through.
  absl::Status CheckRow(absl::string_view record) {
    SF_RETURN_IF_ERROR(CheckText(record));
    if (IsBlank(record) || index_.dialect.syntax == Syntax::kLines) return absl::OkStatus();
    if (IsDelimited(index_.dialect.syntax)) return CheckCells(record, splitter_.Split(record, index_.dialect));
    if (has_objects_ && !absl::StartsWith(absl::StripLeadingAsciiWhitespace(record), "{")) {
      return InvalidArgument("it is no JSON object, as the other lines are; mend the line");
    }
    std::vector<uint64_t> keys;
    SF_RETURN_IF_ERROR(json_.Parse(record, [&](absl::string_view path, const Cell&) {
      keys.push_back(StableHash().AddText(path.empty() ? kUnnamedKey : path).value());
      return absl::OkStatus();
    }));
    std::sort(keys.begin(), keys.end());
    if (std::adjacent_find(keys.begin(), keys.end()) != keys.end()) {
      return InvalidArgument("it has a key twice; keep one");
    }

    return absl::OkStatus();
  }

  TextIndex Finish(uint64_t size) && {
    AddColumn("");
    for (size_t number = 0; number < columns_.size(); ++number) {
      SkipToRow(columns_[number]);
      const ColumnSurvey& survey = index_.columns.emplace_back(std::move(columns_[number].survey()));
      index_.arrays.push_back({{rows()}});

      std::string name = names_[number];
      // A delimiter at the end of every line makes no column.
      if (rows() == 0 || number + 1 == columns_.size() || (name.empty() && survey[Seen::kEmpty].count == rows())) {
        continue;
      }
      if (name.empty()) name = absl::StrCat("column_", number + 1);
      while (names_[number].empty() && numbers_.contains(name)) name += '_';
      index_.entries.push_back({std::move(name), Entry::Kind::kArray, static_cast<uint32_t>(number)});
    }
    index_.FinishTable();
    if (options_.gives_lines) index_.line_shifts = std::move(line_shifts_);
    row_starts_.Add(size);
    return std::move(index_);
  }

 private:
  uint64_t rows() const { return row_starts_.size(); }

  static absl::Status CheckText(absl::string_view record) {
    if (absl::StrContains(record, '\0')) {
      return InvalidArgument("it holds a zero byte, so it is not text; check 'format', or restore the file");
    }
    if (IsUtf8(record)) return absl::OkStatus();
    return InvalidArgument("it is not UTF-8; save the file as that, or set encoding = \"windows-1252\"");
  }

  void AddCell(size_t column, const Cell& cell, absl::string_view record, uint64_t line) {
    constexpr size_t kShareKept = 128;
    columns_[column].Add(cell, line);
    if (record.size() < kVeryLongRow) return;
    if (index_.kept_cells.empty() || index_.kept_cells.back().row != rows()) room_to_keep_ = record.size() / kShareKept;
    const bool is_kept = cell.text.size() <= room_to_keep_ / 2;
    room_to_keep_ -= is_kept ? cell.text.size() : 0;
    index_.kept_cells.push_back(
        {rows(), static_cast<uint32_t>(column), cell.type, is_kept, std::string(is_kept ? cell.text : "")});
  }

  // A spreadsheet's blank row is all delimiters.
  bool IsBlank(absl::string_view record) const {
    return std::all_of(record.begin(), record.end(), [this](char letter) {
      return absl::ascii_isspace(letter) || (IsDelimited(index_.dialect.syntax) && letter == index_.dialect.delimiter);
    });
  }

  void AddColumn(const std::string& name) {
    numbers_.emplace(name, columns_.size());
    names_.push_back(name);
    columns_.emplace_back(index_.dialect);
  }

  void SkipToRow(Surveyor& column) const {
    if (column.rows() == rows()) return;
    column.SkipTo(rows(), LineOf(column.rows(), line_shifts_));
  }

  // Many a TSV has quotes as plain text.
  bool CouldBeSeveralRows(absl::string_view record) const {
    if (!absl::StrContains(record, index_.dialect.newline)) return false;
    const std::vector<absl::string_view> lines = absl::StrSplit(record, index_.dialect.newline);
    return std::all_of(lines.begin(), lines.end(), [this](absl::string_view each) {
      return IsBlank(each) || std::count(each.begin(), each.end(), '\t') + 1 == std::ssize(columns_);
    });
  }

  // A spreadsheet pads a title, or a merged heading, with empty cells. pandas leaves only its leading index unnamed.
  absl::Status CheckAllNamed(std::span<const absl::string_view> first_values) const {
    bool follows_name = false;
    for (size_t i = 0; i < names_.size(); follows_name |= !names_[i++].empty()) {
      if (!follows_name || !names_[i].empty() || absl::StripAsciiWhitespace(first_values[i]).empty()) continue;
      return InvalidArgument("column ", i + 1, " holds ", Quoted(first_values[i].substr(0, 40)),
                             " but the first row does not name it, so that row may be a title; leave it out with ",
                             "'skip_lines', or set header = true");
    }
    return absl::OkStatus();
  }

  absl::Status CheckCells(absl::string_view record, std::span<const absl::string_view> cells) const {
    if (columns_.size() > 1 && absl::StripPrefix(record, kByteOrderMark) == header_text_) {
      return InvalidArgument(
          "it repeats the header, as files that were joined do; remove the line, or serve the files apart");
    }
    if (cells.size() != columns_.size()) {
      return InvalidArgument("it has ", CountOf(cells.size(), "cell"), " but the first row has ", columns_.size(),
                             "; mend the line, or check 'delimiter', 'quotes' and 'skip_lines'");
    }
    return absl::OkStatus();
  }

  absl::Status AddCells(absl::string_view record, uint64_t line) {
    const std::vector<absl::string_view>& cells = splitter_.Split(record, index_.dialect);
    SF_RETURN_IF_ERROR(CheckCells(record, cells));
    if (!options_.quotes && index_.dialect.delimiter == '\t' && cells.size() > 1 && CouldBeSeveralRows(record)) {
      return InvalidArgument(
          "a quoted cell takes in lines that look like rows; set quotes = true if that is meant, or else false");
    }
    if (rows() == 0 && !options_.header && !options_.columns) SF_RETURN_IF_ERROR(CheckAllNamed(cells));
    for (size_t i = 0; i < cells.size(); ++i) AddCell(i, {Cell::Type::kPlain, cells[i]}, record, line);
    return absl::OkStatus();
  }

  absl::Status AddJson(absl::string_view record, uint64_t line) {
    constexpr size_t kLongestKey = 4096;
    const bool is_list = absl::StartsWith(absl::StripLeadingAsciiWhitespace(record), "[");
    if (is_list && rows() == 0 && !index_.dialect.is_list &&
        (absl::StrContains(record, '{') || absl::StripAsciiWhitespace(record) == "[")) {
      return InvalidArgument(
          "it is one of several lists of records; write each record on a line of its own, as `jq -c '.[]'` does");
    }
    size_t next = 0;  // Most lines have their keys in one order.
    return json_.Parse(record, [&](absl::string_view path, const Cell& cell) {
      if (path.empty()) path = kUnnamedKey;
      if (next >= names_.size() || names_[next] != path) {
        const std::string name(path);
        if (!numbers_.contains(name) && (columns_.size() == kMostColumns || name.size() > kLongestKey)) {
          return InvalidArgument("the file has over ", FormatCount(kMostColumns), " keys, or one of over ",
                                 FormatCount(kLongestKey),
                                 " bytes; keep data out of the keys, or set format = \"lines\"");
        }
        if (!numbers_.contains(name)) AddColumn(name);
        next = numbers_[name];
      }
      Surveyor& column = columns_[next];
      if (column.rows() > rows()) return InvalidArgument("it has the key ", Quoted(path), " twice; keep one");
      SkipToRow(column);
      AddCell(next++, cell, record, line);
      return absl::OkStatus();
    });
  }

  const TextOptions& options_;
  TableWriter<uint64_t>& row_starts_;
  TextIndex index_;
  uint64_t room_to_keep_ = 0;  // For the cells of this row.
  bool has_objects_ = false;
  std::optional<Header> header_;
  std::optional<std::string> header_text_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<Surveyor> columns_;
  std::vector<LineShift> line_shifts_;
  CellSplitter splitter_ = CellSplitter::ForSurvey();
  JsonRecordParser json_{true};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_INDEX_BUILDER_H_
