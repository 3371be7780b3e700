#ifndef SHARDFEED_SERVER_FORMAT_TEXT_JSON_RECORD_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_JSON_RECORD_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/format/text/cells.h"

namespace shardfeed::server {

// Takes lines of JSON apart. One thread at a time.
class JsonRecordParser {
 public:
  using Visit = absl::FunctionRef<absl::Status(absl::string_view path, const Cell& cell)>;

  static constexpr size_t kPadding = 64;

  // For indexing it also makes sure that what lists hold is sound, and makes no copies of a very long line. kPadding
  // bytes after each line must then be readable, and the cell of a string of over 1 MiB has only the right size.
  explicit JsonRecordParser(bool is_indexing);
  ~JsonRecordParser();

  // Visits each key, nested ones as "a/b". A line that is no object has the one key "data". The cells last until the
  // next call. Errors give the cause and the way out.
  absl::Status Parse(absl::string_view line, Visit visit);

 private:
  class Walker;
  const std::unique_ptr<Walker> walker_;
};

bool IsUtf8(absl::string_view text);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_JSON_RECORD_H_
