#include "server/format/text/surveyed_shard.h"

#include <algorithm>

#include "common/text.h"
#include "server/format/text/column_type.h"

namespace shardfeed::server {

SurveyedShard::SurveyedShard(const Format& format, const Opening& opening, TextIndex index,
                             std::shared_ptr<const ByteSource> text)
    : Shard(format, opening, index_), index_(std::move(index)), text_(std::move(text)) {
  for (const ColumnSurvey& survey : index_.columns) types_.push_back(TypeInOneFile(*this, survey));
}

std::string SurveyedShard::DescribeLine(uint64_t line) const { return absl::StrCat(Printable(name()), ":", line); }

std::optional<Found> SurveyedShard::FindColumn(absl::string_view name) const {
  return index_.dialect.syntax == Syntax::kJsonl ? FindNestedColumn(name) : Shard::FindColumn(name);
}

// An object's keys are columns of their own.
std::vector<std::string> SurveyedShard::ColumnNames() const {
  std::vector<std::string> names = Shard::ColumnNames();
  std::erase_if(names, [this](const std::string& name) {
    const ColumnSurvey& survey = index_.columns[FindEntry(index_.entries, name)->target];
    return survey[Seen::kMissing].count + survey[Seen::kObject].count == index_.rows();
  });
  return names;
}

std::optional<ValueSizes> SurveyedShard::SizesOf(const Column& column) const {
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
