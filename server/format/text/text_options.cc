#include "server/format/text/text_options.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<OptionValue> ParseDelimiter(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  if (text == "\\t") return std::string("\t");  // As it is typed in single quotes.
  if (text.size() == 1 && absl::ascii_isascii(text[0]) && !absl::StrContains("\"\r\n", text[0])) return written;
  return InvalidArgument(Quoted(text), R"( can't part cells; write one ASCII character, such as ";" or "\t")");
}

absl::StatusOr<OptionValue> ParseDecimalMark(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  if (text == "." || text == ",") return written;
  return InvalidArgument(Quoted(text), R"( is not a decimal mark; write "." or ",")");
}

absl::StatusOr<OptionValue> ParseEncoding(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"-", ""}, {"_", ""}});
  if (name == "utf8" || name == "utf16") return std::string("utf8");
  if (name == "windows1252" || name == "cp1252" || name == "latin1" || name == "iso88591") {
    return std::string("cp1252");
  }
  return InvalidArgument(Quoted(text), R"( is not served; write "utf-8" or "windows-1252", or convert the file)");
}

absl::StatusOr<OptionValue> ParseBlankLines(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  if (text == "skip" || text == "keep") return text == "keep";
  return InvalidArgument(Quoted(text), R"( is no choice; write "skip" or "keep")");
}

absl::StatusOr<OptionValue> ParseBadLines(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  if (text == "error" || text == "skip") return text == "skip";
  return InvalidArgument(Quoted(text), R"( is no choice; write "error" or "skip")");
}

absl::StatusOr<OptionValue> ParseSourceRow(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  if (text == "row" || text == "line") return text == "line";
  return InvalidArgument(Quoted(text), R"( is no choice; write "row" or "line")");
}

absl::StatusOr<OptionValue> ParseColumns(const OptionValue& written) {
  std::set<std::string> seen;
  for (const std::string& name : std::get<std::vector<std::string>>(written)) {
    if (!name.empty() && !seen.insert(name).second) {
      return InvalidArgument(Quoted(name), " is listed twice; give each column its own name");
    }
  }
  return written;
}

}  // namespace

std::vector<OptionSpec> TextOptions::Specs() {
  using enum OptionSpec::Kind;
  return {{"delimiter", kText, ParseDelimiter},
          {"header", kBool},
          {"columns", kTexts, ParseColumns},
          {"quotes", kBool},
          {"decimal", kText, ParseDecimalMark},
          {"encoding", kText, ParseEncoding},
          {"skip_lines", kCount},
          {"blank_lines", kText, ParseBlankLines},
          {"bad_lines", kText, ParseBadLines},
          {"records", kText},
          {"source_row", kText, ParseSourceRow}};
}

TextOptions TextOptions::From(const FormatOptions& options) {
  TextOptions text{.header = options.Get<bool>("header"),
                   .columns = options.Get<std::vector<std::string>>("columns"),
                   .quotes = options.Get<bool>("quotes"),
                   .skip_lines = options.Get<uint64_t>("skip_lines"),
                   .keeps_blank_lines = options.Get<bool>("blank_lines"),
                   .skips_bad_lines = options.Get<bool>("bad_lines").value_or(false),
                   .records = options.Get<std::string>("records"),
                   .gives_lines = options.Get<bool>("source_row").value_or(false)};
  if (const auto delimiter = options.Get<std::string>("delimiter")) text.delimiter = delimiter->front();
  if (const auto decimal = options.Get<std::string>("decimal")) text.decimal = decimal->front();
  if (const auto encoding = options.Get<std::string>("encoding")) {
    text.encoding = encoding == "utf8" ? TextEncoding::kUnicode : TextEncoding::kWindows1252;
  }
  return text;
}

}  // namespace shardfeed::server
