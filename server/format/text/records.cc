#include "server/format/text/records.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/status.h"
#include "server/format/text/json_document.h"

namespace shardfeed::server {
namespace {

constexpr size_t kNone = absl::string_view::npos;
constexpr absl::string_view kWayOut = "; mend the line, or if quotes are plain text in this file set quotes = false";

// A quote anywhere else is plain text.
bool StartsCell(absl::string_view text, size_t at, const Dialect& dialect) {
  while (dialect.skips_spaces && at > 0 && text[at - 1] == ' ') --at;
  return at == 0 || text[at - 1] == dialect.delimiter;
}

// Two quotes in a row stand for one.
size_t ClosingQuote(absl::string_view text, size_t opening) {
  size_t at = text.find('"', opening + 1);
  while (at != kNone && at + 1 < text.size() && text[at + 1] == '"') at = text.find('"', at + 2);
  return at;
}

}  // namespace

absl::StatusOr<std::optional<Record>> FirstRecord(absl::string_view text, const Dialect& dialect, bool is_end_of_file) {
  if (dialect.is_list) {
    const size_t size = JsonValueSize(text).value_or(is_end_of_file ? text.size() : 0);
    return size == 0 ? std::nullopt : std::optional(Record{text.substr(0, size), size});
  }
  size_t end = text.find(dialect.newline);
  for (size_t at = 0; dialect.quotes && (at = text.substr(0, end).find('"', at)) != kNone; ++at) {
    if (!StartsCell(text, at, dialect)) continue;
    at = ClosingQuote(text, at);
    if (at == kNone && is_end_of_file) return InvalidArgument("a quote is opened and never closed", kWayOut);
    if (at == kNone) return std::nullopt;
    if (at + 1 < text.size() && text[at + 1] != dialect.delimiter && text[at + 1] != '\r' && text[at + 1] != '\n') {
      return InvalidArgument("a quoted cell goes on after its closing quote", kWayOut);
    }
    if (at > end) end = text.find(dialect.newline, at);
  }
  if (end == kNone && !is_end_of_file) return std::nullopt;
  Record record{text.substr(0, end), end == kNone ? text.size() : end + 1};
  while (absl::EndsWith(record.text, "\r")) record.text.remove_suffix(1);  // Python on Windows can write two.
  return record;
}

absl::string_view CellSplitter::Unquote(absl::string_view cell, const Dialect& dialect) {
  const bool has_quotes = absl::StrContains(cell, '"');
  if (!has_quotes && !absl::StrContains(cell, '\r')) return cell;
  const bool copies = cell.size() <= longest_copy_;
  size_t size = 0;
  for (size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) {
    // Line ends within cells are saved as the file's own are.
    if (cell[i] == '\r' && dialect.is_crlf && i + 1 < cell.size() && cell[i + 1] == '\n') continue;
    if (copies) unquoted_ += cell[i] == dialect.newline ? '\n' : cell[i];
    ++size;
  }
  return copies ? absl::string_view(unquoted_).substr(unquoted_.size() - size) : cell.substr(0, size);
}

const std::vector<absl::string_view>& CellSplitter::Split(absl::string_view record, const Dialect& dialect) {
  cells_.clear();
  unquoted_.clear();
  unquoted_.reserve(record.size());  // So that it never moves.
  for (size_t at = 0; at <= record.size(); ++at) {
    while (dialect.skips_spaces && at < record.size() && record[at] == ' ') ++at;
    const size_t start = at;
    const bool is_quoted = dialect.quotes && at < record.size() && record[at] == '"';
    const size_t closing = is_quoted ? std::min(record.size(), ClosingQuote(record, at)) : at;
    at = std::min(record.size(), record.find(dialect.delimiter, closing));
    if (!is_quoted) {
      cells_.push_back(record.substr(start, at - start));
      continue;
    }
    cells_.push_back(Unquote(record.substr(start + 1, closing - start - 1), dialect));
  }
  return cells_;
}

}  // namespace shardfeed::server
