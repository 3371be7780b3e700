#ifndef SHARDFEED_SERVER_FORMAT_TEXT_SCANNER_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_SCANNER_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/table.h"
#include "server/format/text/text_index.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

class IndexBuilder;

// Cuts a file's bytes into records as they come, and makes its index. Errors name the file and the line.
class Scanner {
 public:
  // `row_starts` gets the offset of each row, and the end of the last. It reads `source` only to search a JSON
  // document, and locks `long_record` while it holds a very long one.
  Scanner(const ByteSource& source, Syntax syntax, const TextOptions& options, TableWriter<uint64_t>& row_starts,
          std::mutex& long_record);
  ~Scanner();

  absl::Status Add(absl::string_view bytes);
  absl::StatusOr<TextIndex> Finish();

 private:
  static constexpr size_t kHead = 1 << 20;

  absl::Status Drain(bool is_end);
  absl::Status TooLong() const;
  bool SkipLine(const absl::Status& fault, absl::string_view& rest, bool is_end);
  void NoteBadLine(const absl::Status& fault);
  absl::Status Begin(absl::string_view& rest, bool is_end);
  absl::StatusOr<std::optional<uint64_t>> FindList(absl::string_view head, bool is_end);
  absl::Status TakeRecords(absl::string_view& rest, bool is_end);
  absl::Status TakeItems(absl::string_view& rest, bool is_end);
  void Pass(size_t bytes, absl::string_view& rest);
  uint64_t OffsetOf(absl::string_view rest) const { return offset_ + held_.size() - rest.size(); }

  // What comes next in a JSON document.
  enum class Awaits : uint8_t { kList, kFirstItem, kItem, kComma, kEnd };

  const ByteSource& source_;
  const std::string name_;
  const Syntax syntax_;
  const TextOptions& options_;
  TableWriter<uint64_t>& row_starts_;
  uint64_t lines_to_skip_;
  Dialect dialect_;
  std::unique_ptr<IndexBuilder> builder_;
  BadLines bad_lines_;
  DocumentGuess guess_;
  std::unique_lock<std::mutex> long_record_;
  std::string held_;
  uint64_t offset_ = 0;  // Of what is held.
  uint64_t line_ = 1;
  size_t next_try_ = kHead;

  Awaits awaits_ = Awaits::kList;
  uint64_t list_start_ = 0;
  uint64_t items_end_ = 0;
  bool is_wrapped_ = false;  // The list is under a key.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_SCANNER_H_
