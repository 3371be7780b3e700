#ifndef SHARDFEED_SERVER_FORMAT_TEXT_ROW_READER_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_ROW_READER_H_

#include <string>
#include <vector>

#include "server/format/text/cell_writer.h"
#include "server/format/text/json_record.h"
#include "server/format/text/records.h"
#include "server/format/text/text_shard.h"

namespace shardfeed::server {

// A row is parsed once for all the columns that are queued together.
class TextRowReader : public RowReader {
 public:
  absl::Status Queue(const Column& column, const Projection& projection, Run rows, std::byte* out) override;
  absl::Status Flush() override;
  Arena TakeArena() override { return std::exchange(writer_.arena, {}); }

 private:
  using Wanted = WantedCell;

  static const TextShard& FileOf(const Wanted& wanted) { return static_cast<const TextShard&>(*wanted.file); }

  bool TakeKept(const Wanted& wanted);
  absl::Status ReadRows(std::span<const Wanted> wanted, uint64_t bytes);
  bool ReadRow(absl::string_view bytes, std::span<const Wanted> wanted);

  std::vector<Wanted> queued_;
  std::string stored_;
  std::vector<Cell> cells_;
  CellSplitter splitter_;
  JsonRecordParser json_{false};
  CellWriter writer_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_ROW_READER_H_
