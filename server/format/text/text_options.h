#ifndef SHARDFEED_SERVER_FORMAT_TEXT_TEXT_OPTIONS_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_TEXT_OPTIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/format/options.h"
#include "server/storage/decoding.h"

namespace shardfeed::server {

// The configuration's keys for text files. docs/formats.md explains each.
struct TextOptions {
  static std::vector<OptionSpec> Specs();
  static TextOptions From(const FormatOptions& options);

  std::optional<char> delimiter;
  std::optional<bool> header;
  std::optional<std::vector<std::string>> columns;
  std::optional<bool> quotes;
  std::optional<char> decimal;
  std::optional<TextEncoding> encoding;
  std::optional<uint64_t> skip_lines;
  std::optional<bool> keeps_blank_lines;
  bool skips_bad_lines = false;
  std::optional<std::string> records;
  bool gives_lines = false;  // As source_row.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_TEXT_OPTIONS_H_
