#ifndef SHARDFEED_SERVER_FORMAT_TEXT_RECORDS_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_RECORDS_H_

// Cutting text into records, which are lines unless a quoted cell goes on over several, and a CSV's into cells.
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/text/text_index.h"

namespace shardfeed::server {

struct Record {
  absl::string_view text;  // Without the end of its line.
  size_t size;             // With it.
};

// The record at the start of `text`. Nothing if it may go on past the end, unless the file ends there. Errors give the
// cause and the way out.
absl::StatusOr<std::optional<Record>> FirstRecord(absl::string_view text, const Dialect& dialect, bool is_end_of_file);

class CellSplitter {
 public:
  // A survey needs only the size of a long quoted cell, so that is not copied to unquote it.
  static CellSplitter ForSurvey() {
    CellSplitter splitter;
    splitter.longest_copy_ = kVeryLongRow / 2;
    return splitter;
  }

  // `record` is from FirstRecord. The cells have no quotes, and last until the next call, or as long as the record.
  const std::vector<absl::string_view>& Split(absl::string_view record, const Dialect& dialect);

 private:
  absl::string_view Unquote(absl::string_view cell, const Dialect& dialect);

  std::vector<absl::string_view> cells_;
  std::string unquoted_;
  size_t longest_copy_ = SIZE_MAX;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_RECORDS_H_
