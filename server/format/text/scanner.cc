#include "server/format/text/scanner.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/text/dialect.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"
#include "server/format/text/surveyor.h"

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
    if (absl::StrContains(record, '\0')) {
      return InvalidArgument("it holds a zero byte, so it is not text; check 'format', or restore the file");
    }
    if (!IsUtf8(record)) {
      return InvalidArgument("it is not UTF-8; save the file as that, or set encoding = \"windows-1252\"");
    }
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
    if (rows() == 0 || line - rows() != line_offsets_.back().second) line_offsets_.emplace_back(rows(), line - rows());
    if (dialect.syntax == Syntax::kLines) {
      columns_[0].Add({Cell::Type::kPlain, record}, line);
    } else {
      SF_RETURN_IF_ERROR(dialect.syntax == Syntax::kJsonl ? AddJson(record, line) : AddCells(record, line));
    }
    row_starts_.Add(offset);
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
    row_starts_.Add(size);
    return std::move(index_);
  }

 private:
  uint64_t rows() const { return row_starts_.size(); }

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
    const auto after =
        std::upper_bound(line_offsets_.begin(), line_offsets_.end(), std::pair(column.rows(), UINT64_MAX));
    column.SkipTo(rows(), column.rows() + std::prev(after)->second);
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

  absl::Status AddCells(absl::string_view record, uint64_t line) {
    if (columns_.size() > 1 && absl::StripPrefix(record, kByteOrderMark) == header_text_) {
      return InvalidArgument(
          "it repeats the header, as files that were joined do; remove the line, or serve the files apart");
    }
    const std::vector<absl::string_view>& cells = splitter_.Split(record, index_.dialect);
    if (cells.size() != columns_.size()) {
      return InvalidArgument("it has ", CountOf(cells.size(), "cell"), " but the first row has ", columns_.size(),
                             "; mend the line, or check 'delimiter', 'quotes' and 'skip_lines'");
    }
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
    if (is_list && rows() == 0 && (absl::StrContains(record, '{') || absl::StripAsciiWhitespace(record) == "[")) {
      return InvalidArgument("it is a list of records; write each on a line of its own, as `jq -c '.[]'` does");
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
  std::optional<Header> header_;
  std::optional<std::string> header_text_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<Surveyor> columns_;
  std::vector<std::pair<uint64_t, uint64_t>> line_offsets_;  // From a row on, how far its line is ahead of its number.
  CellSplitter splitter_;
  JsonRecordParser json_{true};
};

Scanner::Scanner(const std::string& name, Syntax syntax, const TextOptions& options, TableWriter<uint64_t>& row_starts)
    : name_(Printable(name)),
      syntax_(syntax),
      options_(options),
      row_starts_(row_starts),
      lines_to_skip_(options.skip_lines.value_or(0)) {}

Scanner::~Scanner() = default;

absl::Status Scanner::Add(absl::string_view bytes) {
  // A string that grew by steps would hold a very long record twice. Pages that it does not reach cost nothing.
  const size_t needed = held_.size() + bytes.size() + JsonRecordParser::kPadding;
  if (needed > held_.capacity()) held_.reserve(needed + (held_.size() > kVeryLongRow ? kLongestRecord : 0));
  held_.append(bytes.data(), bytes.size());
  return held_.size() < next_try_ ? absl::OkStatus() : Drain(false);
}

absl::StatusOr<TextIndex> Scanner::Finish() {
  SF_RETURN_IF_ERROR(Drain(true));
  return std::move(*builder_).Finish(offset_);
}

absl::Status Scanner::Drain(bool is_end) {
  absl::string_view rest = held_;
  absl::Status status = TakeRecords(rest, is_end);
  if (status.ok() && rest.size() > kLongestRecord) status = TooLong();
  if (!status.ok()) return About(absl::StrCat(name_, ":", line_), status);
  offset_ += held_.size() - rest.size();
  held_.erase(0, held_.size() - rest.size());
  next_try_ = std::min<uint64_t>(std::max(kHead, 2 * held_.size()),
                                 kLongestRecord + 1);  // So a long record is not searched often.
  return absl::OkStatus();
}

absl::Status Scanner::TooLong() const {
  return InvalidArgument("it is over ", FormatSize(kLongestRecord), " long; split it",
                         dialect_.quotes ? ", or if a quote is left open close it" : ", or check 'format'");
}

absl::Status Scanner::TakeRecords(absl::string_view& rest, bool is_end) {
  if (!builder_) {
    if (!is_end && rest.find_first_of("\r\n") >= rest.size() - 1) return absl::OkStatus();
    if (line_ == 1) dialect_.newline = DetectNewline(rest);
    if (line_ == 1) absl::ConsumePrefix(&rest, kByteOrderMark);
    for (; lines_to_skip_ > 0 && !rest.empty(); --lines_to_skip_, ++line_) {
      const size_t end = rest.find(dialect_.newline);
      if (end == absl::string_view::npos && !is_end) return absl::OkStatus();
      rest.remove_prefix(std::min(end, rest.size() - 1) + 1);
    }
    if (!is_end && rest.size() < kHead / 2) return absl::OkStatus();
    const size_t before = rest.size();
    SF_ASSIGN_OR_RETURN(dialect_, DetectDialect(rest, is_end, dialect_.newline, syntax_, options_));
    line_ += rest.size() < before ? 1 : 0;
    builder_ = std::make_unique<IndexBuilder>(dialect_, options_, row_starts_);
  }
  while (!rest.empty()) {
    if (!IsDelimited(syntax_)) absl::ConsumePrefix(&rest, kByteOrderMark);  // Files that were joined have several.
    SF_ASSIGN_OR_RETURN(const std::optional<Record> record, FirstRecord(rest, dialect_, is_end));
    if (!record) break;
    if (record->text.size() > kLongestRecord) return TooLong();
    if (dialect_.newline == '\r' && !dialect_.quotes && absl::StrContains(record->text, '\n')) {
      return InvalidArgument("the file's lines end in several ways; save it with one kind of line end");
    }
    SF_RETURN_IF_ERROR(builder_->Add(record->text, offset_ + held_.size() - rest.size(), line_));
    line_ += 1 + (dialect_.quotes ? std::count(record->text.begin(), record->text.end(), dialect_.newline) : 0);
    rest.remove_prefix(record->size);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
