#ifndef SHARDFEED_SERVER_FORMAT_TEXT_ROW_READER_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_ROW_READER_H_

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/format/indexed_file.h"
#include "server/format/projection.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"

namespace shardfeed::server {

// Holds the strings and lists that elements of text columns point to.
using TextArena = std::list<std::string>;

// The bytes that such an element points to.
absl::string_view TextValueAt(const std::byte* element);

// Where rows lie in file.text.
ByteSpan TextBytesOf(const IndexedFile& file, Run rows);

// Reads columns of text files as arrays. A row is parsed once for all the columns that are queued together. Errors name
// the file. One thread at a time.
class TextRowReader {
 public:
  // The output is complete after Flush.
  void Queue(const ArrayRef& column, Run rows, std::byte* out);
  absl::Status Flush();

  // What the elements that were read so far point to.
  TextArena& arena() { return arena_; }

 private:
  struct Wanted {
    const IndexedFile* file;
    uint64_t row;
    size_t column;
    const TextRule* rule;
    std::byte* out;
  };

  absl::Status ReadRows(std::span<const Wanted> wanted, uint64_t bytes);
  bool ReadRow(absl::string_view bytes, std::span<const Wanted> wanted);
  bool Write(const Cell& cell, const Wanted& wanted);

  std::vector<Wanted> queued_;
  std::string stored_;
  std::vector<Cell> cells_;
  std::string numbers_;
  CellSplitter splitter_;
  JsonRecordParser json_{false};
  TextArena arena_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_ROW_READER_H_
