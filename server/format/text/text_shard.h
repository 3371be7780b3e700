#ifndef SHARDFEED_SERVER_FORMAT_TEXT_TEXT_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_TEXT_SHARD_H_

#include <memory>
#include <vector>

#include "server/format/text/surveyed_shard.h"

namespace shardfeed::server {

// A text file. Each row is read alone, and parsed once for all its columns.
class TextShard : public SurveyedShard {
 public:
  // `text` is the file's bytes in UTF-8: itself, or a copy in the cache. `row_starts` are in that, with the end of the
  // last.
  TextShard(const Format& format, const Opening& opening, TextIndex index, Table<uint64_t> row_starts,
            std::shared_ptr<const ByteSource> text);

  // Blank or bad lines may follow a row.
  ByteSpan BytesOf(Run rows) const {
    return {row_starts_[rows.first], row_starts_[rows.end()] - row_starts_[rows.first]};
  }

  // Empty unless the row is very long.
  std::span<const KeptCell> KeptCells(uint64_t row) const;

  const BadLines* bad_lines() const override { return index_.bad_lines.count == 0 ? nullptr : &index_.bad_lines; }
  std::string Save() const override { return ToWire(index_) + row_starts_.Save(); }
  std::optional<Node> SoleColumn() const override;
  bool IsOptional(const Array& array) const override;
  std::optional<std::span<const uint64_t>> SkippedBlanks() const override;
  uint64_t SourceRow(uint64_t row) const override {
    return index_.line_shifts.empty() ? row : LineOf(row, index_.line_shifts);
  }

  void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const override;
  std::unique_ptr<RowReader> NewReader() const override;
  DirectRead PlanRead(const Column& column, const Projection& projection, Run rows) const override;

 private:
  const Table<uint64_t> row_starts_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_TEXT_SHARD_H_
