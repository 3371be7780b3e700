#include "server/format/text/scanner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/detection.h"
#include "server/format/text/dialect.h"
#include "server/format/text/index_builder.h"
#include "server/format/text/json_document.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"

namespace shardfeed::server {

namespace {

bool MostLinesAreObjects(absl::string_view head, char newline) {
  int64_t lead = 0;
  for (const absl::string_view line : absl::StrSplit(head, newline, absl::SkipWhitespace())) {
    lead += absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "{") ? 1 : -1;
  }
  return lead >= 0;
}

}  // namespace

Scanner::Scanner(const ByteSource& source, Syntax syntax, const TextOptions& options, TableWriter<uint64_t>& row_starts,
                 std::mutex& long_record)
    : source_(source),
      name_(Printable(source.name())),
      syntax_(syntax),
      options_(options),
      row_starts_(row_starts),
      lines_to_skip_(options.skip_lines.value_or(0)),
      long_record_(long_record, std::defer_lock) {}

Scanner::~Scanner() = default;

absl::Status Scanner::Add(absl::string_view bytes) {
  if (held_.size() > kVeryLongRow && !long_record_) long_record_.lock();
  // A string that grew by steps would hold a very long record twice. Pages that it does not reach cost nothing.
  const size_t needed = held_.size() + bytes.size() + JsonRecordParser::kPadding;
  if (needed > held_.capacity()) held_.reserve(needed + (held_.size() > kHead ? kLongestRecord : 0));
  held_.append(bytes.data(), bytes.size());
  return held_.size() < next_try_ ? absl::OkStatus() : Drain(false);
}

absl::StatusOr<TextIndex> Scanner::Finish() {
  SF_RETURN_IF_ERROR(Drain(true));
  if (bad_lines_.count > row_starts_.size()) {
    return InvalidArgument(name_, ":", bad_lines_.first[0].number, ": ", bad_lines_.first[0].cause,
                           ", and most of the file's lines are bad; check 'format', 'encoding' and 'delimiter'");
  }
  TextIndex index = std::move(*builder_).Finish(dialect_.is_list ? items_end_ : offset_);
  index.text_size = offset_;
  if (guess_.kind == DocumentGuess::Kind::kUnwrapped || index.rows() == 1) index.guess = guess_;
  index.bad_lines = std::move(bad_lines_);
  return index;
}

absl::Status Scanner::Drain(bool is_end) {
  absl::string_view rest = held_;
  absl::Status status = builder_ ? absl::OkStatus() : Begin(rest, is_end);
  if (status.ok() && builder_) status = dialect_.is_list ? TakeItems(rest, is_end) : TakeRecords(rest, is_end);
  if (status.ok() && rest.size() > kLongestRecord) status = TooLong();
  if (!status.ok()) return About(absl::StrCat(name_, ":", line_), status);
  offset_ += held_.size() - rest.size();
  held_.erase(0, held_.size() - rest.size());
  if (long_record_ && held_.size() <= kVeryLongRow) {
    held_.shrink_to_fit();
    long_record_.unlock();
  }
  next_try_ = std::min<uint64_t>(std::max(kHead, 2 * held_.size()),
                                 kLongestRecord + 1);  // So a long record is not searched often.
  return absl::OkStatus();
}

absl::Status Scanner::TooLong() const {
  return InvalidArgument("it is over ", FormatSize(kLongestRecord), " long; split it",
                         dialect_.quotes ? ", or if a quote is left open close it" : ", or check 'format'");
}

void Scanner::NoteBadLine(const absl::Status& fault) {
  constexpr size_t kMostNamed = 100;
  const absl::string_view message = fault.message();
  if (++bad_lines_.count <= kMostNamed) {
    bad_lines_.first.push_back({line_, std::string(message.substr(0, message.rfind("; ")))});
  }
}

// Only the first line of a record, since a stray quote takes in sound ones. False if its end has yet to come.
bool Scanner::SkipLine(const absl::Status& fault, absl::string_view& rest, bool is_end) {
  const size_t end = rest.find(dialect_.newline);
  if (end == absl::string_view::npos && !is_end) return false;
  rest.remove_prefix(std::min(end, rest.size() - 1) + 1);
  NoteBadLine(fault);
  ++line_;
  return true;
}

// Makes the builder, once enough of the file has come.
absl::Status Scanner::Begin(absl::string_view& rest, bool is_end) {
  const bool may_be_document = syntax_ == Syntax::kJsonl && lines_to_skip_ == 0;  // Which may be one line.
  if (!is_end && !may_be_document && rest.find_first_of("\r\n") >= rest.size() - 1) return absl::OkStatus();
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
  if (syntax_ == Syntax::kJsonl) {
    SF_ASSIGN_OR_RETURN(const std::optional<uint64_t> list, FindList(rest, is_end));
    dialect_.is_list = list.has_value();
    list_start_ = list.value_or(0);
    is_wrapped_ = absl::StartsWith(absl::StripLeadingAsciiWhitespace(rest), "{");
  }
  builder_ = std::make_unique<IndexBuilder>(dialect_, options_, row_starts_);
  if (dialect_.is_list || MostLinesAreObjects(rest, dialect_.newline)) builder_->ExpectObjects();
  return absl::OkStatus();
}

// Where the list of records starts, if the file is one JSON document. One line of plain values stays one sample.
absl::StatusOr<std::optional<uint64_t>> Scanner::FindList(absl::string_view head, bool is_end) {
  head = absl::StripLeadingAsciiWhitespace(head);
  const absl::string_view value = head.substr(0, JsonValueSize(head).value_or(head.size()));
  const bool has_more = !absl::StripAsciiWhitespace(head.substr(value.size())).empty();
  const bool is_named = !options_.records.value_or("").empty();
  if (options_.records == "" || (has_more && !is_named)) return std::nullopt;
  if (absl::StartsWith(head, "[") && value.find_first_of("{\r\n") != absl::string_view::npos) return OffsetOf(head);
  const bool may_be_wrapped = is_named || absl::EndsWithIgnoreCase(WithoutCompression(source_.name()), ".json");
  if (may_be_wrapped) guess_.kind = DocumentGuess::Kind::kOneSample;
  const bool has_no_parts = is_end && !is_named && value.find('{', 1) == absl::string_view::npos;
  if (!absl::StartsWith(head, "{") || !may_be_wrapped || has_no_parts) return std::nullopt;
  return FindListOfRecords(source_, options_, guess_);
}

void Scanner::Pass(size_t bytes, absl::string_view& rest) {
  line_ += std::count(rest.begin(), rest.begin() + bytes, dialect_.newline);
  rest.remove_prefix(bytes);
}

absl::Status Scanner::TakeItems(absl::string_view& rest, bool is_end) {
  constexpr absl::string_view kMend = "; mend the file, or restore it";
  if (awaits_ == Awaits::kList) Pass(std::min<uint64_t>(rest.size(), list_start_ - OffsetOf(rest)), rest);
  while (true) {
    Pass(rest.size() - absl::StripLeadingAsciiWhitespace(rest).size(), rest);
    if (awaits_ == Awaits::kEnd && is_wrapped_) Pass(rest.size(), rest);
    if (rest.empty()) break;
    if (awaits_ == Awaits::kEnd) {
      return InvalidArgument("more follows its list of records; write each record on a line of its own");
    }
    const bool ends = rest[0] == ']';
    if (ends && awaits_ == Awaits::kItem) return InvalidArgument("a comma follows its last record; remove it");
    if (ends || awaits_ == Awaits::kList || awaits_ == Awaits::kComma) {
      if (awaits_ == Awaits::kComma && !ends && rest[0] != ',') {
        return InvalidArgument("a comma is missing after a record", kMend);
      }
      awaits_ = ends ? Awaits::kEnd : awaits_ == Awaits::kList ? Awaits::kFirstItem : Awaits::kItem;
      Pass(1, rest);
      continue;
    }
    const std::optional<size_t> size = JsonValueSize(rest);
    if (!size) break;
    if (*size > kLongestRecord) return TooLong();
    const absl::string_view record = rest.substr(0, *size);
    if (const absl::Status fault = options_.skips_bad_lines ? builder_->CheckRow(record) : absl::OkStatus();
        !fault.ok()) {
      NoteBadLine(fault);
    } else {
      const uint64_t number = row_starts_.size() + bad_lines_.count + 1;
      if (absl::Status added = builder_->Add(record, OffsetOf(rest), line_); !added.ok()) {
        return About(absl::StrCat("record ", number), added);
      }
    }
    Pass(*size, rest);
    items_end_ = OffsetOf(rest);
    awaits_ = Awaits::kComma;
  }
  return !is_end || awaits_ == Awaits::kEnd ? absl::OkStatus()
                                            : InvalidArgument("its list of records is cut short", kMend);
}

absl::Status Scanner::TakeRecords(absl::string_view& rest, bool is_end) {
  while (!rest.empty()) {
    if (!IsDelimited(syntax_)) absl::ConsumePrefix(&rest, kByteOrderMark);  // Files that were joined have several.
    const absl::StatusOr<std::optional<Record>> found = FirstRecord(rest, dialect_, is_end);
    if (found.ok() && !*found) break;
    const auto check = [&] { return found.ok() ? builder_->CheckRow((*found)->text) : found.status(); };
    if (const absl::Status fault = options_.skips_bad_lines && builder_->is_among_rows() ? check() : absl::OkStatus();
        !fault.ok()) {
      if (!SkipLine(fault, rest, is_end)) break;
      // The rest of a record whose quotes are sound would pass for rows.
      for (const char* const end = found.ok() ? (*found)->text.end() : rest.data(); rest.data() < end;) {
        SkipLine(fault, rest, true);
      }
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
    SF_RETURN_IF_ERROR(explain(builder_->Add(record->text, OffsetOf(rest), line_)));
    line_ += 1 + (dialect_.quotes ? std::count(record->text.begin(), record->text.end(), dialect_.newline) : 0);
    rest.remove_prefix(record->size);
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
