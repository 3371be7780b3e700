#include "server/format/text/scanner.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/numpy/array_files.h"
#include "server/format/text/column_type.h"
#include "server/format/text/dialect.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"
#include "server/format/text/surveyor.h"
#include "server/storage/cached_copy.h"

namespace shardfeed::server {
namespace {

// Takes a file's records in turn, and makes its index. Errors do not give the place.
class TableBuilder {
 public:
  TableBuilder(const Dialect& dialect, const FormatOptions& options) : options_(options) {
    table_.dialect = dialect;
    table_.row_starts.clear();
    if (dialect.format == Format::kLines) AddColumn(kLineColumn);
  }

  absl::Status Add(absl::string_view record, uint64_t offset, uint64_t line) {
    const Dialect& dialect = table_.dialect;
    if (absl::StrContains(record, '\0')) {
      return InvalidArgument("it holds a zero byte, so it is not text; check 'format', or restore the file");
    }
    if (!IsUtf8(record)) {
      return InvalidArgument("it is not UTF-8; save the file as that, or set encoding = \"windows-1252\"");
    }
    const bool has_begun = dialect.format == Format::kLines || (IsDelimited(dialect.format) && header_);
    if (IsBlank(record) && !(has_begun && options_.keeps_blank_lines.value_or(false))) {
      if (has_begun || dialect.format == Format::kJsonl) table_.blanks_before.push_back(rows());
      return absl::OkStatus();
    }
    if (IsDelimited(dialect.format) && !header_) {
      SF_ASSIGN_OR_RETURN(header_, ReadHeader(splitter_.Split(record, dialect), dialect, options_));
      for (const std::string& name : header_->names) AddColumn(name);
      if (header_->is_first_row) {
        header_text_ = std::string(record);
        return absl::OkStatus();
      }
    }
    if (rows() == 0 || line - rows() != line_offsets_.back().second) line_offsets_.emplace_back(rows(), line - rows());
    if (dialect.format == Format::kLines) {
      columns_[0].Add({Cell::Type::kPlain, record}, line);
    } else {
      SF_RETURN_IF_ERROR(dialect.format == Format::kJsonl ? AddJson(record, line) : AddCells(record, line));
    }
    table_.row_starts.push_back(offset);
    return absl::OkStatus();
  }

  FileIndex Finish(uint64_t size) && {
    FileIndex index{.format = table_.dialect.format};
    AddColumn("");
    for (size_t number = 0; number < columns_.size(); ++number) {
      SkipToRow(columns_[number]);
      const ColumnSurvey& survey = table_.columns.emplace_back(std::move(columns_[number].survey()));
      index.arrays.push_back({.shape = {rows()}, .address = number, .encoding = static_cast<uint32_t>(number)});
      index.encodings.push_back({Storage::kText, kTextElementSize, {TypeInOneFile(survey, index.format)}});
      std::string name = names_[number];
      // A delimiter at the end of every line makes no column.
      if (rows() == 0 || number + 1 == columns_.size() || (name.empty() && survey[Seen::kEmpty].count == rows())) {
        continue;
      }
      if (name.empty()) name = absl::StrCat("column_", number + 1);
      while (names_[number].empty() && numbers_.contains(name)) name += '_';
      index.entries.push_back({std::move(name), Entry::Kind::kArray, static_cast<uint32_t>(number)});
    }
    std::sort(index.entries.begin(), index.entries.end(),
              [](const Entry& a, const Entry& b) { return a.name < b.name; });
    index.groups = {{{0, static_cast<uint32_t>(index.entries.size())}}};
    table_.row_starts.push_back(size);
    table_.row_starts.shrink_to_fit();
    index.text = std::move(table_);
    return index;
  }

 private:
  uint64_t rows() const { return table_.row_starts.size(); }

  // A spreadsheet's blank row is all delimiters.
  bool IsBlank(absl::string_view record) const {
    return std::all_of(record.begin(), record.end(), [this](char letter) {
      return absl::ascii_isspace(letter) || (IsDelimited(table_.dialect.format) && letter == table_.dialect.delimiter);
    });
  }

  void AddColumn(const std::string& name) {
    numbers_.emplace(name, columns_.size());
    names_.push_back(name);
    columns_.emplace_back(table_.dialect);
  }

  void SkipToRow(Surveyor& column) const {
    if (column.rows() == rows()) return;
    const auto after =
        std::upper_bound(line_offsets_.begin(), line_offsets_.end(), std::pair(column.rows(), UINT64_MAX));
    column.SkipTo(rows(), column.rows() + std::prev(after)->second);
  }

  // Many a TSV has quotes as plain text.
  bool CouldBeSeveralRows(absl::string_view record) const {
    if (!absl::StrContains(record, table_.dialect.newline)) return false;
    const std::vector<absl::string_view> lines = absl::StrSplit(record, table_.dialect.newline);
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
    const std::vector<absl::string_view>& cells = splitter_.Split(record, table_.dialect);
    if (cells.size() != columns_.size()) {
      return InvalidArgument("it has ", CountOf(cells.size(), "cell"), " but the first row has ", columns_.size(),
                             "; mend the line, or check 'delimiter', 'quotes' and 'skip_lines'");
    }
    if (!options_.quotes && table_.dialect.delimiter == '\t' && cells.size() > 1 && CouldBeSeveralRows(record)) {
      return InvalidArgument(
          "a quoted cell takes in lines that look like rows; set quotes = true if that is meant, or else false");
    }
    if (rows() == 0 && !options_.header && !options_.columns) SF_RETURN_IF_ERROR(CheckAllNamed(cells));
    for (size_t i = 0; i < cells.size(); ++i) columns_[i].Add({Cell::Type::kPlain, cells[i]}, line);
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
      Surveyor& column = columns_[next++];
      if (column.rows() > rows()) return InvalidArgument("it has the key ", Quoted(path), " twice; keep one");
      SkipToRow(column);
      column.Add(cell, line);
      return absl::OkStatus();
    });
  }

  const FormatOptions& options_;
  TextTable table_;
  std::optional<Header> header_;
  std::optional<std::string> header_text_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<Surveyor> columns_;
  std::vector<std::pair<uint64_t, uint64_t>> line_offsets_;  // From a row on, how far its line is ahead of its number.
  CellSplitter splitter_;
  JsonRecordParser json_{true};
};

// Cuts a file's bytes into records as they come.
class Scanner {
 public:
  Scanner(const ByteSource& source, Format format, const FormatOptions& options)
      : name_(Printable(source.name())),
        format_(format),
        options_(options),
        lines_to_skip_(options.skip_lines.value_or(0)) {}

  absl::Status Add(absl::string_view bytes) {
    held_.append(bytes.data(), bytes.size());
    return held_.size() < next_try_ ? absl::OkStatus() : Drain(false);
  }

  absl::StatusOr<FileIndex> Finish() {
    SF_RETURN_IF_ERROR(Drain(true));
    return std::move(*builder_).Finish(offset_);
  }

 private:
  static constexpr size_t kHead = 1 << 20;

  absl::Status Drain(bool is_end) {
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

  absl::Status TooLong() const {
    return InvalidArgument("it is over ", FormatSize(kLongestRecord), " long; split it",
                           dialect_.quotes ? ", or if a quote is left open close it" : ", or check 'format'");
  }

  absl::Status TakeRecords(absl::string_view& rest, bool is_end) {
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
      SF_ASSIGN_OR_RETURN(dialect_, DetectDialect(rest, is_end, dialect_.newline, format_, options_));
      line_ += rest.size() < before ? 1 : 0;
      builder_.emplace(dialect_, options_);
    }
    while (!rest.empty()) {
      if (!IsDelimited(format_)) absl::ConsumePrefix(&rest, kByteOrderMark);  // Files that were joined have several.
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

  const std::string name_;
  const Format format_;
  const FormatOptions& options_;
  uint64_t lines_to_skip_;
  Dialect dialect_;
  std::optional<TableBuilder> builder_;
  std::string held_;
  uint64_t offset_ = 0;  // Of what is held.
  uint64_t line_ = 1;
  size_t next_try_ = kHead;
};

CopySpec CopyOf(const std::shared_ptr<const ByteSource>& source, const FormatOptions& options, std::string reason) {
  const TextEncoding encoding = options.encoding.value_or(TextEncoding::kUnicode);
  return {source->name(), absl::StrCat(source->version(), " as text ", static_cast<int>(encoding)), std::move(reason),
          [source, encoding](ByteSink sink) { return ReadAsUtf8(*source, encoding, sink); }, source};
}

}  // namespace

absl::Status IndexText(Format format, const FormatOptions& options, DiskCache& cache, IndexedFile& file) {
  Scanner scanner(*file.source, format, options);
  StreamHash checksum;
  const auto add = [&](uint64_t, absl::string_view bytes) {
    checksum.Add(bytes);
    return scanner.Add(bytes);
  };
  SF_ASSIGN_OR_RETURN(std::string reason, WhyDecoded(*file.source, options.encoding.value_or(TextEncoding::kUnicode)));
  file.text = file.source;
  if (reason.empty()) {
    SF_RETURN_IF_ERROR(ReadThrough(*file.source, add));
  } else {
    SF_ASSIGN_OR_RETURN(file.text, MakeCopy(cache, CopyOf(file.source, options, reason), add));
  }
  SF_ASSIGN_OR_RETURN(file.index, scanner.Finish());
  file.index.checksum = checksum.value();
  file.index.text.copy_reason = std::move(reason);
  return absl::OkStatus();
}

absl::Status OpenText(const FormatOptions& options, DiskCache& cache, IndexedFile& file) {
  const TextTable& table = file.index.text;
  file.text = file.source;
  if (table.copy_reason.empty()) return absl::OkStatus();
  SF_ASSIGN_OR_RETURN(file.text,
                      OpenCopy(cache, CopyOf(file.source, options, table.copy_reason), table.row_starts.back()));
  return absl::OkStatus();
}

}  // namespace shardfeed::server
