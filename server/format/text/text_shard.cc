#include "server/format/text/text_shard.h"

#include <algorithm>

#include "server/format/text/column_type.h"
#include "server/format/text/row_reader.h"

namespace shardfeed::server {

TextShard::TextShard(const Format& format, const Opening& opening, TextIndex index, Table<uint64_t> row_starts,
                     std::shared_ptr<const ByteSource> text)
    : Shard(format, opening, index_),
      index_(std::move(index)),
      row_starts_(std::move(row_starts)),
      text_(std::move(text)) {
  for (const ColumnSurvey& survey : index_.columns) types_.push_back(TypeInOneFile(survey, index_.dialect.syntax));
}

std::span<const KeptCell> TextShard::KeptCells(uint64_t row) const {
  const std::vector<KeptCell>& cells = index_.kept_cells;
  const auto first =
      std::partition_point(cells.begin(), cells.end(), [row](const KeptCell& cell) { return cell.row < row; });
  return {first, std::partition_point(first, cells.end(), [row](const KeptCell& cell) { return cell.row == row; })};
}

std::optional<Found> TextShard::FindColumn(absl::string_view name) const {
  return index_.dialect.syntax == Syntax::kJsonl ? FindNestedColumn(name) : Shard::FindColumn(name);
}

// An object's keys are columns of their own.
std::vector<std::string> TextShard::ColumnNames() const {
  std::vector<std::string> names = Shard::ColumnNames();
  std::erase_if(names, [this](const std::string& name) {
    const ColumnSurvey& survey = index_.columns[FindEntry(index_.entries, name)->target];
    return survey[Seen::kMissing].count + survey[Seen::kObject].count == index_.rows();
  });
  return names;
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

std::optional<ValueSizes> TextShard::SizesOf(const Column& column) const {
  const ColumnSurvey& survey = SurveyOf(*column.array);
  const uint64_t item_size = column.member->item_size();
  const uint64_t fallback =
      column.rule != nullptr && column.rule->fallback ? column.rule->fallback->size() / item_size : 0;
  if (column.member->kind != ValueKind::kVariableRow) {
    return ValueSizes{survey.text_bytes, 0, std::max(survey.longest_text, fallback)};
  }
  const uint64_t missing = index_.rows() - survey[Seen::kNumberList].count;
  return ValueSizes{item_size * (survey.list_items + missing * fallback),
                    std::min(survey.shortest_list, missing > 0 ? fallback : UINT64_MAX),
                    std::max(survey.longest_list, missing > 0 ? fallback : 0)};
}

}  // namespace shardfeed::server
