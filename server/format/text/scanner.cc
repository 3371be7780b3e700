#include "server/format/text/scanner.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/text/dialect.h"
#include "server/format/text/index_builder.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"

namespace shardfeed::server {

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
  if (bad_lines_.count > row_starts_.size()) {
    return InvalidArgument(name_, ":", bad_lines_.first[0].number, ": ", bad_lines_.first[0].cause,
                           ", and most of the file's lines are bad; check 'format', 'encoding' and 'delimiter'");
  }
  TextIndex index = std::move(*builder_).Finish(offset_);
  index.bad_lines = std::move(bad_lines_);
  return index;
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

// Only the first line of a record, since a stray quote takes in sound ones. False if its end has yet to come.
bool Scanner::SkipLine(const absl::Status& fault, absl::string_view& rest, bool is_end) {
  constexpr size_t kMostNamed = 100;
  const size_t end = rest.find(dialect_.newline);
  if (end == absl::string_view::npos && !is_end) return false;
  rest.remove_prefix(std::min(end, rest.size() - 1) + 1);
  const absl::string_view message = fault.message();
  if (++bad_lines_.count <= kMostNamed) {
    bad_lines_.first.push_back({line_, std::string(message.substr(0, message.rfind("; ")))});
  }
  ++line_;
  return true;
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
    const absl::StatusOr<std::optional<Record>> found = FirstRecord(rest, dialect_, is_end);
    if (found.ok() && !*found) break;
    const auto check = [&] { return found.ok() ? builder_->CheckRow((*found)->text) : found.status(); };
    if (const absl::Status fault = options_.skips_bad_lines && builder_->is_among_rows() ? check() : absl::OkStatus();
        !fault.ok()) {
      if (!SkipLine(fault, rest, is_end)) break;
      continue;
    }
    // Where bad_lines would help, the error says so.
    const auto explain = [&](const absl::Status& status) {
      if (status.ok() || !builder_->is_among_rows() || check().ok()) return status;
      return InvalidArgument(status.message(), ", or set bad_lines = \"skip\"");
    };
    SF_RETURN_IF_ERROR(explain(found.status()));
    const std::optional<Record>& record = *found;
    if (record->text.size() > kLongestRecord) return TooLong();
    if (dialect_.newline == '\r' && !dialect_.quotes && absl::StrContains(record->text, '\n')) {
      return InvalidArgument("the file's lines end in several ways; save it with one kind of line end");
    }
    SF_RETURN_IF_ERROR(explain(builder_->Add(record->text, offset_ + held_.size() - rest.size(), line_)));
    line_ += 1 + (dialect_.quotes ? std::count(record->text.begin(), record->text.end(), dialect_.newline) : 0);
    rest.remove_prefix(record->size);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
