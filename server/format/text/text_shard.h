#ifndef SHARDFEED_SERVER_FORMAT_TEXT_TEXT_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_TEXT_SHARD_H_

#include <memory>
#include <vector>

#include "server/format/format.h"
#include "server/format/text/text_index.h"

namespace shardfeed::server {

// A text file. Each row is read alone, and parsed once for all its columns.
class TextShard : public Shard {
 public:
  // `text` is the file's bytes in UTF-8: itself, or a copy in the cache. `row_starts` are in that, with the end of the
  // last.
  TextShard(const Format& format, const Opening& opening, TextIndex index, Table<uint64_t> row_starts,
            std::shared_ptr<const ByteSource> text);

  static const TextShard& Of(const Column& column) { return static_cast<const TextShard&>(*column.file); }

  const TextIndex& index() const { return index_; }
  const ByteSource& text() const { return *text_; }
  const ColumnSurvey& SurveyOf(const Array& array) const { return index_.columns[NumberOf(array)]; }

  // Blank or bad lines may follow a row.
  ByteSpan BytesOf(Run rows) const {
    return {row_starts_[rows.first], row_starts_[rows.end()] - row_starts_[rows.first]};
  }

  // Empty unless the row is very long.
  std::span<const KeptCell> KeptCells(uint64_t row) const;

  const BadLines* bad_lines() const override { return index_.bad_lines.count == 0 ? nullptr : &index_.bad_lines; }
  std::string Save() const override { return ToWire(index_) + row_starts_.Save(); }
  const Type& TypeOf(const Array& array) const override { return types_[NumberOf(array)]; }
  StorageSummary SummarizeStorage(const Array& /*array*/) const override { return {}; }

  std::optional<Found> FindColumn(absl::string_view name) const override;
  std::vector<std::string> ColumnNames() const override;
  std::optional<Node> SoleColumn() const override;
  std::optional<Node> AbsentColumn() const override { return NodeOf(index_.arrays.size() - 1); }
  bool IsOptional(const Array& array) const override;
  std::optional<std::span<const uint64_t>> SkippedBlanks() const override;
  uint64_t SourceRow(uint64_t row) const override {
    return index_.line_shifts.empty() ? row : LineOf(row, index_.line_shifts);
  }

  Units UnitsOf(const Column& /*column*/, const Projection& /*projection*/) const override {
    return {.rows = index_.rows()};
  }
  void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const override;
  const ByteSource* expanded_copy() const override { return index_.copy_reason.empty() ? nullptr : text_.get(); }
  bool is_remote() const override { return text_->prefetch_room() > 0; }
  uint64_t OwnBytes(const Array& /*array*/) const override { return 0; }
  std::unique_ptr<RowReader> NewReader() const override;
  DirectRead PlanRead(const Column& column, const Projection& projection, Run rows) const override;
  std::optional<ValueSizes> SizesOf(const Column& column) const override;

 private:
  const TextIndex index_;
  const Table<uint64_t> row_starts_;
  const std::shared_ptr<const ByteSource> text_;
  std::vector<Type> types_;  // As this file alone suggests.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_TEXT_SHARD_H_
