#include "server/format/text/json_record.h"

#include <simdjson.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/json_surrogates.h"

namespace shardfeed::server {
namespace {

namespace json = simdjson::ondemand;

absl::Status NotJson(absl::string_view cause) {
  return InvalidArgument("it is not one whole JSON value (", cause,
                         "); write each record on one line, as JSON Lines has it");
}

absl::Status Check(simdjson::error_code error) {
  switch (error) {
    case simdjson::SUCCESS:
      return absl::OkStatus();
    case simdjson::STRING_ERROR:
      return NotJson("a string has a bad escape");
    case simdjson::UNCLOSED_STRING:
      return NotJson("a string is not closed");
    case simdjson::UNESCAPED_CHARS:
      return NotJson("a string holds a control character");
    default:
      return NotJson("a bracket, comma or quote is missing or out of place");
  }
}

absl::string_view ViewOf(std::string_view text) { return {text.data(), text.size()}; }

// Of what lies between a string's quotes. It is checked a piece at a time, and no piece ends within an escape.
absl::StatusOr<size_t> UnescapedSize(absl::string_view escaped) {
  constexpr size_t kPiece = 64 << 10;
  json::parser parser;
  size_t size = 0;
  for (size_t end = 0; !escaped.empty(); escaped.remove_prefix(std::exchange(end, 0))) {
    while (end < std::min(kPiece, escaped.size())) {
      const absl::string_view next = escaped.substr(end, 4);
      const bool is_pair =
          next.size() == 4 && absl::ascii_tolower(next[2]) == 'd' && absl::StrContains("89abAB", next[3]);
      end = std::min(escaped.size(), end + (next[0] != '\\'                  ? 1
                                            : !absl::StartsWith(next, "\\u") ? 2
                                            : is_pair                        ? 12
                                                                             : 6));
    }
    while (end < escaped.size() && (escaped[end] & 0xC0) == 0x80) ++end;  // The rest of a character.
    const simdjson::padded_string piece(absl::StrCat("\"", escaped.substr(0, end), "\""));
    std::string_view text;
    SF_RETURN_IF_ERROR(Check(parser.iterate(piece).get_string().get(text)));
    size += text.size();
  }
  return size;
}

}  // namespace

// Numbers are taken as they are written, so that none is rounded or refused before its column's type is known.
class JsonRecordParser::Walker {
 public:
  explicit Walker(bool is_indexing) : is_indexing_(is_indexing) {}

  absl::Status Parse(absl::string_view line, Visit visit) {
    line = absl::StripLeadingAsciiWhitespace(line);
    static_assert(kPadding >= simdjson::SIMDJSON_PADDING);
    const bool is_object = absl::StartsWith(line, "{");
    bool is_copied = !is_indexing_ || !is_object || line.size() < kVeryLongRow;
    if (!is_copied) ForEachLoneSurrogate(line, [&](size_t) { is_copied = true; });
    if (is_copied) {
      padded_.clear();
      is_object ? absl::StrAppend(&padded_, line) : absl::StrAppend(&padded_, "{\"", kBareValueKey, "\":", line, "}");
      // Text that was cut inside an emoji has these. UTF-8 has no form for them.
      ForEachLoneSurrogate(padded_, [this](size_t place) { padded_.replace(place, 4, "fffd"); });
      padded_.append(kPadding, ' ');
      line = absl::string_view(padded_).substr(0, padded_.size() - kPadding);
    }
    SF_RETURN_IF_ERROR(Check(parser_.iterate(line.data(), line.size(), line.size() + kPadding).get(document_)));
    json::object root;
    SF_RETURN_IF_ERROR(Check(document_.get_object().get(root)));
    path_.clear();
    SF_RETURN_IF_ERROR(WalkObject(root, 1, &visit));
    return document_.current_location().error() == simdjson::OUT_OF_BOUNDS ? absl::OkStatus()
                                                                           : NotJson("more follows it");
  }

 private:
  // `visit` is null within a list.
  absl::Status WalkObject(json::object& object, size_t depth, const Visit* visit) {
    const size_t prefix = path_.size();
    for (auto field : object) {
      std::string_view key;
      json::value value;
      SF_RETURN_IF_ERROR(Check(field.unescaped_key().get(key)));
      SF_RETURN_IF_ERROR(Check(field.value().get(value)));
      absl::StrAppend(&path_, depth == 1 ? "" : "/", ViewOf(key));
      Cell cell;
      SF_RETURN_IF_ERROR(WalkValue(value, depth, visit, cell));
      if (visit != nullptr) SF_RETURN_IF_ERROR((*visit)(path_, cell));
      path_.resize(prefix);
    }
    return absl::OkStatus();
  }

  absl::Status WalkList(json::value& value, size_t depth) {
    json::array list;
    SF_RETURN_IF_ERROR(Check(value.get_array().get(list)));
    if (!is_indexing_) return Check(list.raw_json().error());
    for (auto each : list) {
      json::value item;
      Cell ignored;
      SF_RETURN_IF_ERROR(Check(std::move(each).get(item)));  // NOLINT(performance-move-const-arg): get takes an rvalue.
      SF_RETURN_IF_ERROR(WalkValue(item, depth, nullptr, ignored));
    }
    return absl::OkStatus();
  }

  absl::Status WalkValue(json::value& value, size_t depth, const Visit* visit, Cell& cell) {
    const absl::string_view token = absl::StripTrailingAsciiWhitespace(ViewOf(value.raw_json_token()));
    const char first = token.empty() ? ' ' : token[0];
    if (first == '"' && is_indexing_ && token.size() > kVeryLongRow / 4) {
      SF_ASSIGN_OR_RETURN(const size_t size, UnescapedSize(token.substr(1, token.size() - 2)));
      cell = {Cell::Type::kString, token.substr(1, size)};
      if (size > kVeryLongRow / 4) return absl::OkStatus();
    }
    if (first == '"') {
      std::string_view text;
      SF_RETURN_IF_ERROR(Check(value.get_string().get(text)));
      cell = {Cell::Type::kString, ViewOf(text)};
      return absl::OkStatus();
    }
    if (first != '[' && first != '{') {
      if (token == "null") return absl::OkStatus();
      cell = {Cell::Type::kLiteral, token};
      if (!is_indexing_ || token == "true" || token == "false" || Classify(token, {Syntax::kJsonl}).is_number()) {
        return absl::OkStatus();
      }
      return NotJson(absl::StrCat(Quoted(token.substr(0, 40)), " stands where a value should"));
    }
    if (depth == kDeepestJson) {
      return InvalidArgument("it nests over ", kDeepestJson, " deep; flatten it, or set format = \"lines\"");
    }
    if (json::object object; first == '{') {
      SF_RETURN_IF_ERROR(Check(value.get_object().get(object)));
      SF_RETURN_IF_ERROR(WalkObject(object, depth + 1, visit));
    } else {
      SF_RETURN_IF_ERROR(WalkList(value, depth + 1));
    }
    const char* next = nullptr;
    SF_RETURN_IF_ERROR(Check(document_.current_location().get(next)));
    cell = {first == '{' ? Cell::Type::kObject : Cell::Type::kList,
            absl::StripTrailingAsciiWhitespace(absl::string_view(token.data(), next - token.data()))};
    return absl::OkStatus();
  }

  const bool is_indexing_;
  json::parser parser_;
  json::document document_;
  std::string padded_;
  std::string path_;
};

JsonRecordParser::JsonRecordParser(bool is_indexing) : walker_(std::make_unique<Walker>(is_indexing)) {}
JsonRecordParser::~JsonRecordParser() = default;

absl::Status JsonRecordParser::Parse(absl::string_view line, Visit visit) { return walker_->Parse(line, visit); }

bool IsUtf8(absl::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

}  // namespace shardfeed::server
