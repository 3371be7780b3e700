#include "server/format/text/json_document.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/decoding.h"

namespace shardfeed::server {
namespace {

// Follows brackets and strings, a byte at a time.
struct JsonDepth {
  void Take(char byte) {
    if (is_in_string) {
      is_in_string = is_escaped || byte != '"';
      is_escaped = !is_escaped && byte == '\\';
    } else {
      is_in_string = byte == '"';
      depth += byte == '{' || byte == '[' ? 1 : byte == '}' || byte == ']' ? -1 : 0;
    }
  }

  int64_t depth = 0;
  bool is_in_string = false;
  bool is_escaped = false;
};

// Notes how each member of a file's first object begins.
class MemberSurvey {
 public:
  struct Member {
    std::string key;      // As it is written, with its quotes.
    std::string start;    // Of its value, without white space.
    uint64_t offset = 0;  // Of its value.
  };

  // False once more is found after the object, or there are too many members for it to be a wrapper.
  bool Add(uint64_t offset, absl::string_view bytes) {
    constexpr size_t kMostMembers = 65'536;
    for (size_t i = 0; i < bytes.size(); ++i) {
      const char byte = bytes[i];
      const JsonDepth before = at_;
      at_.Take(byte);
      if (before.depth > 1 && members_.back().start.size() == kStartSize) continue;
      if (!before.is_in_string && (absl::ascii_isspace(byte) || !absl::ascii_isascii(byte))) continue;
      if (before.depth == 0 && !members_.empty()) return false;
      const bool is_mark = before.depth == 1 && !before.is_in_string;
      if (before.depth == 0 || (is_mark && byte == ',')) {
        members_.emplace_back();
        is_in_key_ = true;
      } else if (is_mark && byte == ':') {
        is_in_key_ = false;
      } else {
        Note(byte, offset + i, members_.back());
      }
    }
    return members_.size() <= kMostMembers;
  }

  const std::vector<Member>& members() const { return members_; }

 private:
  static constexpr size_t kStartSize = 3;

  void Note(char byte, uint64_t offset, Member& member) const {
    constexpr size_t kLongestKey = 4096;
    if (is_in_key_ && member.key.size() < kLongestKey) member.key += byte;
    if (!is_in_key_ && member.start.empty()) member.offset = offset;
    if (!is_in_key_ && member.start.size() < kStartSize) member.start += byte;
  }

  JsonDepth at_;
  bool is_in_key_ = false;
  std::vector<Member> members_;
};

using Members = std::vector<MemberSurvey::Member>;

// Of the object at `start`, or with none of the whole file. Nothing if that is more than one object.
absl::StatusOr<std::optional<Members>> MembersAt(const ByteSource& source, const TextOptions& options,
                                                 std::optional<uint64_t> start) {
  MemberSurvey survey;
  const absl::Status read = ReadAsUtf8(
      source, options.encoding.value_or(TextEncoding::kUnicode), [&](uint64_t offset, absl::string_view bytes) {
        const uint64_t before = std::clamp(start.value_or(0), offset, offset + bytes.size()) - offset;
        return survey.Add(offset + before, bytes.substr(before)) ? absl::OkStatus() : absl::CancelledError();
      });
  if (!absl::IsCancelled(read)) SF_RETURN_IF_ERROR(read);
  return read.ok() || start ? std::optional(survey.members()) : std::nullopt;
}

std::string KeyOfMember(const MemberSurvey::Member& member) {
  return std::string(absl::StripSuffix(absl::StripPrefix(member.key, "\""), "\""));
}

std::vector<std::string> KeysOfRecords(const Members& members) {
  std::vector<std::string> keys;
  for (const MemberSurvey::Member& member : members) {
    if (member.start.starts_with("[{")) keys.push_back(KeyOfMember(member));
  }
  return keys;
}

absl::StatusOr<std::optional<uint64_t>> FindNamedList(const ByteSource& source, const TextOptions& options,
                                                      const Members& members, absl::string_view path) {
  for (const MemberSurvey::Member& member : members) {
    const std::string key = KeyOfMember(member);
    if (key == path && member.start.starts_with('[')) return member.offset;
    if (!member.start.starts_with('{') || !absl::ConsumePrefix(&path, key + "/")) continue;
    SF_ASSIGN_OR_RETURN(const std::optional<Members> inner, MembersAt(source, options, member.offset));
    return FindNamedList(source, options, inner.value_or(Members()), path);
  }
  const std::vector<std::string> keys = KeysOfRecords(members);
  return InvalidArgument("it has no list under ", Quoted(path), "; set 'records' to ",
                         keys.empty() ? "a key that has one" : "one of " + QuotedList(keys));
}

bool IsConversation(absl::string_view key) { return key == "messages" || key == "conversations"; }

// Beside other members, a list of objects may as well be one field of one record, unless its name says otherwise.
bool IsWrapper(absl::string_view key, size_t members) {
  constexpr auto kUsual = std::to_array<absl::string_view>(
      {"data", "examples", "instances", "items", "records", "results", "rows", "samples"});
  return members == 1 ? !IsConversation(key) : std::ranges::count(kUsual, absl::AsciiStrToLower(key)) > 0;
}

}  // namespace

std::optional<size_t> JsonValueSize(absl::string_view text) {
  if (!text.empty() && text[0] != '{' && text[0] != '[' && text[0] != '"') {
    const size_t end = text.find_first_of(",] \t\r\n", 1);
    return end == absl::string_view::npos ? std::nullopt : std::optional(end);
  }
  JsonDepth at;
  for (size_t i = 0; i < text.size(); ++i) {
    at.Take(text[i]);
    if (at.depth == 0 && !at.is_in_string) return i + 1;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<uint64_t>> FindListOfRecords(const ByteSource& source, const TextOptions& options,
                                                          DocumentGuess& guess) {
  SF_ASSIGN_OR_RETURN(const std::optional<Members> members, MembersAt(source, options, std::nullopt));
  if (options.records) {
    guess = {};
    if (!members) return InvalidArgument("it is not one JSON object; remove 'records'");
    return FindNamedList(source, options, *members, *options.records);
  }
  if (!members) return std::nullopt;
  const std::vector<std::string> keys = KeysOfRecords(*members);
  if (keys.size() > 1) {
    return InvalidArgument("it is one JSON document, with lists of records under ", QuotedList(keys),
                           "; set 'records' to one of them, or to \"\" if the file is one sample");
  }
  if (keys.size() == 1) {
    guess.key = keys[0];
    if (!IsWrapper(keys[0], members->size())) return std::nullopt;
    guess.kind = DocumentGuess::Kind::kUnwrapped;
    return FindNamedList(source, options, *members, keys[0]);
  }
  const auto is_numbered = [](const MemberSurvey::Member& member) { return member.start == "{\"0"; };
  if (members->empty() || !std::ranges::all_of(*members, is_numbered)) return std::nullopt;
  return InvalidArgument(
      "it is one JSON document of columns, as pandas writes by default; write it with orient=\"records\", or set "
      "records = \"\" if the file is one sample");
}

absl::StatusOr<std::string> CheckGuesses(std::span<const std::pair<std::string, const DocumentGuess*>> files) {
  using enum DocumentGuess::Kind;
  const auto& [name, first] = files[0];
  const auto is_unwrapped = [](const auto& file) { return file.second->kind == kUnwrapped; };
  const auto unwrapped = std::ranges::find_if(files, is_unwrapped);
  const auto other = std::ranges::find_if_not(files, is_unwrapped);
  if (unwrapped != files.end() && other != files.end()) {
    return FailedPrecondition(
        Printable(unwrapped->first), " has a list of records under ", Quoted(unwrapped->second->key), ", but ",
        Printable(other->first),
        " is laid out in another way; set records = \"\" if that list is a field, or serve them apart");
  }
  const bool is_alike = std::ranges::all_of(files, [&](const auto& file) {
    return file.second->kind == kOneSample && file.second->key == files[0].second->key;
  });
  const bool has_list = !first->key.empty() && !IsConversation(first->key);
  if (!is_alike || (files.size() > 1 && !has_list)) return "";
  const std::string text =
      absl::StrCat(Printable(name), ": it is one JSON document, which makes one sample; ",
                   has_list ? absl::StrCat("for the records in it set records = ", DoubleQuoted(first->key))
                            : "for many, set 'records' to the path of their list or write a record on each line",
                   ", or if that is meant set records = \"\"");
  if (files.size() == 1 && has_list) return FailedPrecondition(text);
  return text;
}

}  // namespace shardfeed::server
