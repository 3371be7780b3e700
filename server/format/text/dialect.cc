#include "server/format/text/dialect.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/text/cells.h"
#include "server/format/text/records.h"

namespace shardfeed::server {
namespace {

// How a file's first records come apart under one dialect.
struct Trial {
  Dialect dialect;
  size_t columns = 0;
  bool is_even = true;
};

Trial Try(absl::string_view head, bool is_whole, const Dialect& dialect) {
  constexpr int kRecordsTried = 200;
  Trial trial{dialect};
  CellSplitter splitter;
  for (int tried = 0; tried < kRecordsTried && !head.empty(); ++tried) {
    const absl::StatusOr<std::optional<Record>> found = FirstRecord(head, trial.dialect, is_whole);
    trial.is_even &= found.ok();
    if (!found.ok() || !*found) break;
    const Record& record = **found;
    head.remove_prefix(record.size);
    if (absl::StripAsciiWhitespace(record.text).empty()) continue;
    const std::vector<absl::string_view>& cells = splitter.Split(record.text, trial.dialect);
    if (trial.columns == 0) {
      trial.dialect.is_crlf = record.size > record.text.size() + 1;
      // As in "name, age, city".
      const auto is_padded = [](absl::string_view cell) { return absl::StartsWith(cell, " "); };
      trial.dialect.skips_spaces = cells.size() > 1 && std::all_of(cells.begin() + 1, cells.end(), is_padded);
      trial.columns = cells.size();
    }
    trial.is_even &= cells.size() == trial.columns;
  }
  return trial;
}

// A first line that no delimiter parts may be a title over rows that one does.
absl::Status CheckNoTitle(absl::string_view head, bool is_whole, Dialect dialect) {
  head.remove_prefix(std::min(head.size(), head.find(dialect.newline)));
  for (const char delimiter : {';', '\t'}) {
    dialect.delimiter = delimiter;
    if (const Trial trial = Try(head, is_whole, dialect); trial.columns < 2 || !trial.is_even) continue;
    return InvalidArgument("it has one cell, but the lines after it are parted by ", Quoted({&delimiter, 1}),
                           "; set 'skip_lines' if it is a title, or else 'delimiter'");
  }
  return absl::OkStatus();
}

absl::StatusOr<Dialect> DetectDelimiter(absl::string_view head, bool is_whole, Dialect dialect) {
  const Trial usual = Try(head, is_whole, dialect);
  if (usual.columns > 1 && usual.is_even && dialect.delimiter == '\t') return usual.dialect;
  std::vector<Trial> trials;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    dialect.delimiter = delimiter;
    const Trial trial = Try(head, is_whole, dialect);
    const bool is_in_cells =
        delimiter == ',' && (!dialect.decimal_point || (dialect.syntax == Syntax::kTsv && trial.dialect.skips_spaces));
    if (trial.columns > 1 && !is_in_cells) trials.push_back(trial);
  }
  if (trials.empty()) SF_RETURN_IF_ERROR(CheckNoTitle(head, is_whole, dialect));
  // A bar is likelier to be part of a name than to be the one of two delimiters that is meant.
  if (trials.size() > 1 && trials.back().dialect.delimiter == '|' && usual.is_even && usual.columns > 1) {
    trials.pop_back();
  }
  if (std::any_of(trials.begin(), trials.end(), std::mem_fn(&Trial::is_even))) {
    std::erase_if(trials, [](const Trial& trial) { return !trial.is_even; });
  }
  if (trials.size() <= 1) return trials.empty() ? usual.dialect : trials[0].dialect;
  return InvalidArgument("its cells could be parted by ", Quoted({&trials[0].dialect.delimiter, 1}), " or by ",
                         Quoted({&trials[1].dialect.delimiter, 1}), "; set 'delimiter'");
}

}  // namespace

char DetectNewline(absl::string_view head) {
  return absl::StrContains(absl::StripSuffix(head, "\r"), '\r') && !absl::StrContains(head, '\n') ? '\r' : '\n';
}

absl::StatusOr<Dialect> DetectDialect(absl::string_view& head, bool is_whole, char newline, Syntax syntax,
                                      const TextOptions& options) {
  Dialect dialect{.syntax = syntax, .newline = newline};
  if (IsDelimited(syntax)) {
    std::optional<char> delimiter = options.delimiter;
    const absl::string_view line = head.substr(0, head.find(newline));
    if (absl::StripSuffix(line, "\r").size() == 5 && absl::StartsWith(line, "sep=")) {
      delimiter = delimiter.value_or(line[4]);
      head.remove_prefix(std::min(head.size(), line.size() + 1));
    }
    dialect.decimal_point = options.decimal != ',';
    dialect.delimiter = delimiter.value_or(syntax == Syntax::kTsv ? '\t' : dialect.decimal_point ? ',' : ';');
    dialect.quotes = options.quotes.value_or(true);
    SF_ASSIGN_OR_RETURN(dialect,
                        delimiter ? Try(head, is_whole, dialect).dialect : DetectDelimiter(head, is_whole, dialect));
  }
  if (syntax != Syntax::kJsonl) {
    dialect.decimal_point = options.decimal != ',';
    dialect.decimal_comma = options.decimal ? options.decimal == ',' : dialect.delimiter == ';';
  }
  return dialect;
}

absl::StatusOr<Header> ReadHeader(std::span<const absl::string_view> first_row, const Dialect& dialect,
                                  const TextOptions& options) {
  if (first_row.size() > kMostColumns) {
    return InvalidArgument("it has over ", FormatCount(kMostColumns),
                           " columns; save it as .npy, or set format = \"lines\"");
  }
  std::vector<std::string> names;
  for (const absl::string_view cell : first_row) names.emplace_back(absl::StripAsciiWhitespace(cell));
  if (options.columns) {
    if (options.columns->size() == names.size()) {
      return Header{*options.columns, options.header.value_or(names == *options.columns)};
    }
    return InvalidArgument("it has ", CountOf(names.size(), "cell"), " but 'columns' names ", options.columns->size(),
                           "; name each column, or correct 'delimiter'");
  }
  if (options.header == false) return Header{std::vector<std::string>(names.size())};
  std::set<absl::string_view> seen;
  for (const std::string& name : names) {
    if (!options.header && Classify(name, dialect).is_number()) {
      return InvalidArgument("its first row holds the number ", name,
                             ", so it may be data and not names; set header = true ",
                             "or false, or name the fields in 'columns'");
    }
    if (!name.empty() && !seen.insert(name).second) {
      return InvalidArgument("two columns are named ", Quoted(name),
                             "; name them all in 'columns', with header = true");
    }
    if (absl::StrContains(name, '\r')) {
      return InvalidArgument("its lines end in several ways; save it with one kind of line end");
    }
  }
  return Header{std::move(names), true};
}

}  // namespace shardfeed::server
