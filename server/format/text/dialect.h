#ifndef SHARDFEED_SERVER_FORMAT_TEXT_DIALECT_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_DIALECT_H_

// Working out how a text file is written. Errors give the cause, and the setting that settles it.
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/text/text_index.h"

namespace shardfeed::server {

// What `head`, which is the file's start, says of the ends of its lines.
char DetectNewline(absl::string_view head);

// Takes Excel's "sep=" line off `head`, if it is there.
absl::StatusOr<Dialect> DetectDialect(absl::string_view& head, bool is_whole, char newline, Syntax syntax,
                                      const TextOptions& options);

struct Header {
  std::vector<std::string> names;  // Empty for a column with none.
  bool is_first_row = false;
};

absl::StatusOr<Header> ReadHeader(std::span<const absl::string_view> first_row, const Dialect& dialect,
                                  const TextOptions& options);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_DIALECT_H_
