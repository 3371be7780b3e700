#include "server/format/text/text_shard.h"

#include <algorithm>

#include "server/format/text/row_reader.h"

namespace shardfeed::server {

TextShard::TextShard(const Format& format, const Opening& opening, TextIndex index, Table<uint64_t> row_starts,
                     std::shared_ptr<const ByteSource> text)
    : SurveyedShard(format, opening, std::move(index), std::move(text)), row_starts_(std::move(row_starts)) {}

std::span<const KeptCell> TextShard::KeptCells(uint64_t row) const {
  const std::vector<KeptCell>& cells = index_.kept_cells;
  const auto first =
      std::partition_point(cells.begin(), cells.end(), [row](const KeptCell& cell) { return cell.row < row; });
  return {first, std::partition_point(first, cells.end(), [row](const KeptCell& cell) { return cell.row == row; })};
}

std::optional<Node> TextShard::SoleColumn() const {
  const bool is_sole = index_.entries.size() == 1 &&
                       (index_.dialect.syntax == Syntax::kLines || index_.entries[0].name == kBareValueKey);
  return is_sole ? std::optional(NodeOf(index_.entries[0].target)) : std::nullopt;
}

// Keys come and go in JSON, but CSV files with other headers are likely to be other data.
bool TextShard::IsOptional(const Array& array) const {
  const ColumnSurvey& survey = SurveyOf(array);
  return index_.dialect.syntax == Syntax::kJsonl && survey[Seen::kMissing].count + survey[Seen::kNullItem].count > 0;
}

std::optional<std::span<const uint64_t>> TextShard::SkippedBlanks() const {
  if (index_.dialect.syntax == Syntax::kJsonl) return std::nullopt;  // No blank line can be a sample.
  return index_.blanks_before;
}

void TextShard::AddRanges(const Column& /*column*/, const Projection& /*projection*/, Run rows,
                          RangeSet& ranges) const {
  if (rows.count > 0) ranges.Add(*text_, BytesOf(rows));
}

std::unique_ptr<RowReader> TextShard::NewReader() const { return std::make_unique<TextRowReader>(); }

DirectRead TextShard::PlanRead(const Column& /*column*/, const Projection& /*projection*/, Run rows) const {
  constexpr uint64_t kParsingCost = 4;  // Parsing a byte costs about as much as copying this many.
  return {kParsingCost * BytesOf(rows).size};
}

}  // namespace shardfeed::server
