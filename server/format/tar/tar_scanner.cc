#include "server/format/tar/tar_scanner.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLongestExtension = 1 << 20;
constexpr uint64_t kLargestMember = uint64_t{1} << 60;

absl::string_view UpToNull(absl::string_view text) { return text.substr(0, text.find('\0')); }

// In octal, or after a mark as big-endian bytes.
std::optional<uint64_t> HeaderNumber(absl::string_view field) {
  const bool is_binary = absl::ConsumePrefix(&field, "\x80");
  uint64_t number = 0;
  for (const char digit : is_binary ? field : absl::StripAsciiWhitespace(UpToNull(field))) {
    if (!is_binary && (digit < '0' || digit > '7')) return std::nullopt;
    number = is_binary ? SaturatingAdd(SaturatingMultiply(number, 256), static_cast<uint8_t>(digit))
                       : number * 8 + (digit - '0');
  }
  return number <= kLargestMember ? std::optional(number) : std::nullopt;
}

// Old writers summed signed bytes.
bool HasRightChecksum(absl::string_view header) {
  constexpr ByteSpan kChecksum{148, 8};
  uint64_t sum = 0;
  uint64_t high_bytes = 0;
  for (size_t i = 0; i < header.size(); ++i) {
    const uint8_t byte = i >= kChecksum.offset && i < kChecksum.end() ? ' ' : header[i];
    sum += byte;
    high_bytes += byte >> 7;
  }
  const std::optional<uint64_t> stored = HeaderNumber(header.substr(kChecksum.offset, kChecksum.size));
  return stored == sum || stored == sum - 256 * high_bytes;
}

std::string NameIn(absl::string_view header) {
  const absl::string_view name = UpToNull(header.substr(0, 100));
  const bool has_prefix = UpToNull(header.substr(257, 6)) == "ustar" && header[345] != '\0';
  return has_prefix ? absl::StrCat(UpToNull(header.substr(345, 155)), "/", name) : std::string(name);
}

absl::Status HasSparseMember() {
  return Unimplemented("it holds a sparse file, which can't be read in place; pack it again without --sparse");
}

}  // namespace

absl::Status TarScanner::Add(uint64_t offset, absl::string_view bytes) {
  while (wanted_.size == 0 || wanted_offset() < offset + bytes.size()) {
    if (wanted_.size > 0) absl::StrAppend(&held_, bytes.substr(wanted_offset() - offset, wanted_.size - held_.size()));
    if (held_.size() == wanted_.size) SF_RETURN_IF_ERROR(TakeHeld());
  }
  return absl::OkStatus();
}

absl::Status TarScanner::Finish(uint64_t size) const {
  constexpr uint64_t kMostPadding = (1 << 20) + 2 * kBlock;
  if (end_mark_ && size - *end_mark_ > kMostPadding) {
    return DataLoss("it is all zeros from byte ", FormatCount(*end_mark_),
                    " on, as an unfinished copy is; restore it from a good copy");
  }
  if (end_mark_ && held_.find_first_not_of('\0') == std::string::npos) return absl::OkStatus();
  if (size < kBlock) return BadHeader();
  return DataLoss("it ends after ", CountOf(size, "byte"), " without a tar's end mark, so it is cut short; ",
                  "restore it from a good copy, or have its writer close it");
}

void TarScanner::Expect(Expecting what, ByteSpan bytes) {
  expecting_ = what;
  wanted_ = bytes;
  held_.clear();
}

absl::Status TarScanner::TakeHeld() {
  if (expecting_ == Expecting::kHeader) return TakeHeader(held_);
  if (expecting_ == Expecting::kLongName) long_name_ = std::string(UpToNull(held_));
  if (expecting_ == Expecting::kPaxRecords) SF_RETURN_IF_ERROR(TakePaxRecords(held_));
  if (expecting_ == Expecting::kContents) SF_RETURN_IF_ERROR(visitor_.Add(member_, held_));
  Expect(Expecting::kHeader, {next_header_, kBlock});
  return absl::OkStatus();
}

absl::Status TarScanner::TakeHeader(absl::string_view header) {
  const uint64_t start = wanted_.end();
  if (header.find_first_not_of('\0') == absl::string_view::npos) {
    end_mark_ = end_mark_.value_or(wanted_.offset);
    Expect(Expecting::kHeader, {start, kBlock});
    return absl::OkStatus();
  }
  const std::optional<uint64_t> stated = HeaderNumber(header.substr(124, 12));
  if (end_mark_) {
    return DataLoss("it goes on after the zeros at byte ", FormatCount(*end_mark_),
                    ", which end a tar; restore it from a good copy, or if tars were joined serve them apart");
  }
  if (!stated || !HasRightChecksum(header)) return BadHeader();
  const char type = header[156];
  if (type == 'S') return HasSparseMember();
  if (absl::StrContains("LxXKg", type)) {  // The last two say nothing of names or sizes.
    if (*stated > kLongestExtension) return BadHeader();
    next_header_ = start + RoundUp(*stated, kBlock);
    if (type == 'K' || type == 'g') {
      Expect(Expecting::kHeader, {next_header_, kBlock});
    } else {
      Expect(type == 'L' ? Expecting::kLongName : Expecting::kPaxRecords, {start, *stated});
    }
    return absl::OkStatus();
  }

  const uint64_t size = std::exchange(long_size_, std::nullopt).value_or(*stated);
  const bool has_contents = type < '1' || type > '6';
  member_ = {std::exchange(long_name_, std::nullopt).value_or(NameIn(header)),
             type == '0' || type == '\0' || type == '7',
             {start, has_contents ? size : 0}};
  next_header_ = start + RoundUp(member_.bytes.size, kBlock);
  if (type == '5' || absl::EndsWith(member_.name, "/")) {
    Expect(Expecting::kHeader, {next_header_, kBlock});
  } else {
    Expect(Expecting::kContents, {start, visitor_.WantsContents(member_) ? member_.bytes.size : 0});
  }
  return absl::OkStatus();
}

// Each is "LENGTH KEY=VALUE\n", and its length counts all of that.
absl::Status TarScanner::TakePaxRecords(absl::string_view records) {
  for (size_t length = 0; !records.empty() && records[0] != '\0'; records.remove_prefix(length)) {
    const size_t space = records.find(' ');
    if (space == absl::string_view::npos || !absl::SimpleAtoi(records.substr(0, space), &length) ||
        length < space + 2 || length > records.size()) {
      return BadHeader();
    }
    absl::string_view record = records.substr(space + 1, length - space - 2);
    if (absl::StartsWith(record, "GNU.sparse.")) return HasSparseMember();
    if (absl::ConsumePrefix(&record, "path=")) {
      long_name_ = std::string(record);
    } else if (absl::ConsumePrefix(&record, "size=") &&
               (!absl::SimpleAtoi(record, &long_size_.emplace()) || *long_size_ > kLargestMember)) {
      return BadHeader();
    }
  }
  return absl::OkStatus();
}

absl::Status TarScanner::BadHeader() const {
  if (wanted_.offset == 0) return DataLoss("it is not a tar archive; set 'format', or restore it from a good copy");
  return DataLoss("the header at byte ", FormatCount(wanted_.offset), " is damaged; restore it from a good copy");
}

}  // namespace shardfeed::server
