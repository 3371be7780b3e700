#include "server/format/arrow/columnar_shard.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "server/format/arrow/column_types.h"
#include "server/format/arrow/value_rule.h"
#include "server/format/arrow/value_writer.h"

namespace shardfeed::server::columnar {
namespace {

constexpr auto kKeep = TableWriter<uint64_t>::Keep::kIfLarge;

bool IsStored(const ColumnInfo& column) { return column.origin == ColumnInfo::Origin::kStored; }

}  // namespace

std::optional<ColumnarTables> ColumnarTables::Load(const Opening& opening, absl::string_view saved) {
  ColumnarIndex index;
  std::vector<std::string> tables;
  if (!TakeWire(saved, index) || !FromWire(saved, tables) || tables.size() != 2) return std::nullopt;
  auto starts = Table<uint64_t>::Load(tables[0], opening.resources.cache, opening.NameOf("starts"));
  auto parts = Table<uint64_t>::Load(tables[1], opening.resources.cache, opening.NameOf("parts"));
  const auto is_sound = [&](const ColumnInfo& column) {
    return column.type.IsValid() && column.starts.count > 0 && column.starts.end() <= starts->size();
  };
  if (!starts || !parts || !index.IsValid() || index.columns.size() != index.arrays.size() ||
      !std::all_of(index.columns.begin(), index.columns.end(), is_sound)) {
    return std::nullopt;
  }
  return ColumnarTables{std::move(index), *std::move(starts), *std::move(parts)};
}

TablesWriter::TablesWriter(const Opening& opening)
    : opening(opening),
      starts(opening.resources.cache, opening.NameOf("starts"), kKeep),
      parts(opening.resources.cache, opening.NameOf("parts"), kKeep) {}

Run TablesWriter::AddStarts(const std::vector<uint64_t>& rows) {
  for (const uint64_t row : rows) starts.Add(row);
  return {starts.size() - rows.size(), rows.size()};
}

ColumnarTables TablesWriter::Finish(ColumnarIndex index, const std::vector<uint64_t>& group_starts) {
  constexpr uint64_t kMostRows = uint64_t{1} << 40;
  const uint64_t rows = group_starts.back();
  if (rows > kMostRows) Damaged("it claims over 2^40 rows");
  const Run groups = AddStarts(group_starts);
  for (ColumnInfo& column : index.columns) {
    if (column.starts.count == 0) column.starts = groups;
    if (SaturatingMultiply(rows, column.type.element_size) > kMaxArrayBytes) Damaged("a column claims over 2^60 bytes");
  }
  FinishColumns(opening.source->name(), rows, groups, index);
  const absl::StatusOr<uint64_t> checksum = EndsChecksum(*opening.source);
  if (!checksum.ok()) Fail(checksum.status());
  index.checksum = *checksum;
  return {std::move(index), starts.Finish(), parts.Finish()};
}

void ColumnarShard::FindLargestUnits() {
  for (ColumnInfo& column : tables_.index.columns) {
    const Units units = UnitsOf(column);
    uint64_t most = 0;
    for (uint64_t unit = units.count(); unit-- > 0 && column.type.problem.empty();) {
      const UnitCost cost = IsStored(column) ? StoredCost(column, unit) : UnitCost();
      const uint64_t bytes = units.Rows(unit).count * column.type.element_size + cost.viewed_bytes + cost.scratch;
      column.tallest = std::max(column.tallest, units.Rows(unit).count);
      if (bytes >= std::exchange(most, std::max(most, bytes))) column.largest = unit;
    }
  }
}

std::string ColumnarShard::Save() const {
  return ToWire(tables_.index) + ToWire(std::vector{tables_.starts.Save(), tables_.parts.Save()});
}

StorageSummary ColumnarShard::SummarizeStorage(const Array& array) const {
  const ColumnInfo& column = InfoOf(array);
  if (!IsStored(column) || !column.type.problem.empty() || array.shape[0] == 0) return {};
  return {.units = FormatShape(Shape{column.tallest}), .codecs = CodecName(column)};
}

std::vector<std::string> ColumnarShard::ColumnNames() const {
  std::vector<std::string> names = Shard::ColumnNames();
  std::erase_if(names, [this](const std::string& name) {
    return tables_.index.columns[FindEntry(tree().entries, name)->target].has_members;
  });
  return names;
}

Units ColumnarShard::UnitsOf(const ColumnInfo& column) const {
  const std::span<const uint64_t> starts = tables_.starts.items().subspan(column.starts.first, column.starts.count);
  return {Access::kCached, starts.back(), column.tallest, starts, column.largest};
}

Units ColumnarShard::UnitsOf(const Column& column, const Projection& /*projection*/) const {
  return UnitsOf(InfoOf(*column.array));
}

UnitCost ColumnarShard::CostOf(const Column& column, uint64_t unit) const {
  const ColumnInfo& info = InfoOf(*column.array);
  return IsStored(info) ? StoredCost(info, unit) : UnitCost();
}

uint64_t ColumnarShard::UnitsToDecode(const Column& column) const {
  const ColumnInfo& info = InfoOf(*column.array);
  return IsStored(info) ? info.starts.count - 1 : 0;
}

void ColumnarShard::AddRanges(const Column& column, const Projection& /*projection*/, Run rows,
                              RangeSet& ranges) const {
  const ColumnInfo& info = InfoOf(*column.array);
  if (!is_remote() || !IsStored(info) || rows.count == 0) return;
  const Units units = UnitsOf(info);
  for (uint64_t unit = units.NumberOf(rows.first); unit <= units.NumberOf(rows.end() - 1); ++unit) {
    AddUnitRanges(info, unit, ranges);
  }
}

absl::Status ColumnarShard::Read(const Column& column, const Projection& projection, Run rows, Values& out) const {
  const ColumnInfo& info = InfoOf(*column.array);
  RangeSet ranges;
  AddRanges(column, projection, rows, ranges);
  const Tickets tickets = ranges.SendNow();
  const Units units = UnitsOf(info);
  Run unit_rows = rows;
  const auto subject = [&] {
    return absl::StrCat(Describe(column), ": the part with rows ", FormatCount(unit_rows.first), " to ",
                        FormatCount(unit_rows.end() - 1));
  };
  return Guard(subject, [&] {
    ValueWriter writer(column, out);
    if (!IsStored(info)) {
      return writer.AddConstant(
          info.schema.empty() ? std::nullopt : std::optional(absl::string_view(info.schema).substr(1)), rows.count);
    }
    for (uint64_t row = rows.first; row < rows.end(); ++out.units_decoded) {
      const uint64_t unit = units.NumberOf(row);
      unit_rows = units.Rows(unit);
      row = unit_rows.first;
      Decode(info, unit, unit_rows.count, [&](const std::shared_ptr<arrow::Array>& array) {
        Check(array->Validate());
        const uint64_t start = std::exchange(row, row + array->length());
        if (row > unit_rows.end()) Damaged("it has more rows than the metadata says");
        const uint64_t first = std::max(start, rows.first);
        const uint64_t end = std::min(row, rows.end());
        if (first < end) {
          writer.Add(array->Slice(static_cast<int64_t>(first - start), static_cast<int64_t>(end - first)),
                     info.path.size() - 1);
        }
      });
      if (row < unit_rows.end()) Damaged("it has fewer rows than the metadata says");
    }
  });
}

Format::Traits ColumnarTraits(Format::Traits traits) {
  traits.choose_rule = ChooseColumnRule;
  traits.has_uneven_units = traits.has_parts = traits.may_have_further_columns = true;
  return traits;
}

}  // namespace shardfeed::server::columnar
