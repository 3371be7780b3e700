#include "server/dataset/field/field_tables.h"

#include <algorithm>
#include <array>
#include <functional>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/base/hash.h"
#include "server/convention/convention.h"

namespace shardfeed::server {
namespace {

uint64_t ValueCount(const Column& column) {
  return column.member == nullptr ? 0 : SaturatingProduct(column.shape(), SaturatingProduct(column.member->shape));
}

uint64_t SummarySize(const Column& column) { return column.member == nullptr ? 0 : 3; }

// Their sum, the least and the most.
absl::Status SummarizeLengths(const Column& column, absl::FunctionRef<void(uint64_t)> use) {
  std::array<uint64_t, 3> summary = {0, kSaturated, 0};
  SF_RETURN_IF_ERROR(ForEachLength(column, [&](uint64_t length) {
    summary = {summary[0] + length, std::min(summary[1], length), std::max(summary[2], length)};
  }));
  std::for_each(summary.begin(), summary.end(), use);
  return absl::OkStatus();
}

// A kind of numbers that are worked out from a column.
struct Derivation {
  absl::string_view name;
  absl::Status (*read)(const Column&, absl::FunctionRef<void(uint64_t)> use);
  uint64_t (*size)(const Column&);
};

// Neighbours in one file share a table, so that a million objects do not make a million files.
std::vector<std::span<const Column>> SplitByFile(std::span<const Column> columns) {
  std::vector<std::span<const Column>> runs;
  while (!columns.empty()) {
    const Shard* file = nullptr;
    const auto is_of_another = [&file](const Column& column) {
      if (file == nullptr) file = column.file;
      return column.file != nullptr && column.file != file;
    };
    runs.emplace_back(columns.begin(), std::find_if(columns.begin(), columns.end(), std::ref(is_of_another)));
    columns = columns.subspan(runs.back().size());
  }
  return runs;
}

template <typename T>
absl::StatusOr<Table<T>> DeriveTable(IndexStore& store, std::span<const Column> columns, const Derivation& derivation) {
  const Shard* file = nullptr;
  StableHash inputs;
  StableHash which;
  uint64_t total = 0;
  for (const Column& column : columns) {
    if (column.member == nullptr) continue;
    file = column.file;
    inputs.AddNumber(column.files_identity()).AddNumber(column.rule == nullptr ? 0 : column.rule->id);
    which.AddNumber(column.number()).AddText(column.member->name);
    total = SaturatingAdd(total, derivation.size(column));
  }
  if (file == nullptr) return Table<T>();
  return store.Derive<T>(*file, absl::StrCat(derivation.name, which.value()), inputs.AddNumber(total).value(),
                         [&](TableWriter<T>& table) {
                           for (const Column& column : columns) {
                             if (column.member != nullptr) {
                               SF_RETURN_IF_ERROR(derivation.read(column, [&](uint64_t each) { table.Add(each); }));
                             }
                           }
                           return absl::OkStatus();
                         });
}

// Gives `use` each column's place and numbers, in order.
template <typename Use>
absl::Status ForEachDerived(IndexStore& store, std::span<const Column> columns, const Derivation& derivation, Use use) {
  for (const std::span<const Column> run : SplitByFile(columns)) {
    SF_ASSIGN_OR_RETURN(const Table<uint64_t> table, DeriveTable<uint64_t>(store, run, derivation));
    std::span<const uint64_t> rest = table.items();
    for (const Column& column : run) {
      SF_RETURN_IF_ERROR(use(&column - columns.data(), rest.first(derivation.size(column))));
      rest = rest.subspan(derivation.size(column));
    }
  }
  return absl::OkStatus();
}

// Appends one object's slices, which must lie within `rows`.
absl::Status AddSlices(const Column& table, std::span<const uint64_t> numbers, bool are_lengths, uint64_t rows,
                       TableWriter<Run>& slices, Field& field) {
  const Shape& shape = table.shape();
  const bool are_pairs = !are_lengths && shape.size() == 2 && shape[1] == 2;
  if (!table.member->shape.empty() || (shape.size() != 1 && !are_pairs)) {
    return FailedPrecondition(Describe(table), ": its shape is ", FormatShape(shape),
                              "; name N lengths, N + 1 offsets, or N pairs of a start and an end");
  }
  const size_t count = are_lengths ? numbers.size()
                       : are_pairs ? numbers.size() / 2
                                   : std::max<size_t>(numbers.size(), 1) - 1;
  uint64_t end = are_lengths || numbers.empty() ? 0 : numbers[0];
  for (size_t i = 0; i < count; ++i) {
    const uint64_t first = are_pairs ? numbers[2 * i] : end;
    end = are_lengths ? SaturatingAdd(first, numbers[i]) : numbers[are_pairs ? 2 * i + 1 : i + 1];
    if (end < first || end > rows) {
      return FailedPrecondition(Describe(table), ": slice ", FormatCount(i), " runs from ", FormatCount(first), " to ",
                                FormatCount(end), " but ", Quoted(field.path), " has ", CountOf(rows, "row"),
                                "; check that 'offsets' or 'lengths' names the right array");
    }
    slices.Add({first, end - first});
    field.rows.least = std::min(field.rows.least, end - first);
    field.rows.most = std::max(field.rows.most, end - first);
  }
  // Offsets that give only starts or only ends would lose a sample in silence.
  const uint64_t start = are_lengths || numbers.empty() ? 0 : numbers[0];
  if (are_pairs || (start == 0 && end == rows)) return absl::OkStatus();
  return FailedPrecondition(Describe(table), ": its slices run from ", FormatCount(start), " to ", FormatCount(end),
                            " but ", Quoted(field.path), " has ", CountOf(rows, "row"),
                            "; name lengths or N + 1 offsets that cover them all, or N pairs of a start and an end");
}

}  // namespace

absl::Status ReadSlices(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects, Field& field) {
  std::vector<Column> tables(objects.size());
  for (size_t i = 0; i < objects.size(); ++i) {
    if (objects[i].path.empty() && objects[i].node.children().empty()) continue;
    SF_ASSIGN_OR_RETURN(tables[i], FindColumn(set, objects[i].node, objects[i].path,
                                              config.offsets.value_or(config.lengths.value_or(""))));
    if (ValueCount(tables[i]) == 0 && field.RowCount(i) == 0) tables[i] = Column();
  }
  field.starts = {0};
  field.rows = {kSaturated, 0, true};
  TableWriter<Run> slices(set.store().cache());
  uint64_t rows = 0;
  SF_RETURN_IF_ERROR(ForEachDerived(
      set.store(), tables, {"counts", ForEachCount, ValueCount}, [&](size_t i, std::span<const uint64_t> numbers) {
        std::vector<uint64_t> from_zero;
        const std::optional<Site> site =
            config.offsets ? Site::Of(set, objects[i].node, *config.offsets) : std::nullopt;
        if (site && Conventions().HoldsEnds(*site)) {
          from_zero = {0};
          from_zero.insert(from_zero.end(), numbers.begin(), numbers.end());
          numbers = from_zero;
        }
        if (tables[i].member != nullptr) {
          SF_RETURN_IF_ERROR(
              AddSlices(tables[i], numbers, config.lengths.has_value(), field.RowCount(i), slices, field));
        }
        rows = SaturatingAdd(rows, field.RowCount(i));
        field.starts.push_back(slices.size());
        return absl::OkStatus();
      }));
  field.slices = slices.Finish();
  field.mean_rows = DivideRoundingUp(rows, std::max<uint64_t>(1, field.slices.size()));
  return absl::OkStatus();
}

absl::Status MeasureVariableValues(IndexStore& store, Field& field) {
  const auto is_variable = [](const Column& column) {
    return column.member != nullptr && column.member->is_variable();
  };
  const auto first = std::find_if(field.columns.begin(), field.columns.end(), is_variable);
  if (first == field.columns.end()) return absl::OkStatus();
  const uint64_t item_size = first->member->item_size();
  field.variable_bytes.resize(field.columns.size());
  Dimension& length = field.value_length;
  length.least = kSaturated;
  uint64_t bytes = 0;
  uint64_t values = 0;
  const auto add = [&](size_t i, const ValueSizes& sizes) {
    field.variable_bytes[i] = sizes.bytes;
    bytes = SaturatingAdd(bytes, sizes.bytes);
    values = SaturatingAdd(values, ValueCount(field.columns[i]));
    length = {std::min(length.least, sizes.shortest), std::max(length.most, sizes.longest.value_or(kUnknownLength))};
  };
  std::vector<Column> unmeasured(field.columns.size());
  for (size_t i = 0; i < field.columns.size(); ++i) {
    const Column& column = field.columns[i];
    if (!is_variable(column)) continue;
    const std::optional<ValueSizes> sizes = column.file->SizesOf(column);
    sizes ? add(i, *sizes) : void(unmeasured[i] = column);
  }
  SF_RETURN_IF_ERROR(ForEachDerived(store, unmeasured, {"summary", SummarizeLengths, SummarySize},
                                    [&](size_t i, std::span<const uint64_t> summary) {
                                      if (!summary.empty()) add(i, {summary[0] * item_size, summary[1], summary[2]});
                                      return absl::OkStatus();
                                    }));
  length = {std::min(length.least, length.most), length.most, true};
  field.mean_length = DivideRoundingUp(bytes / item_size, std::max<uint64_t>(1, values));
  return absl::OkStatus();
}

absl::StatusOr<ValueLengths> ReadValueLengths(IndexStore& store, ThreadPool& threads, const Field& field) {
  const std::vector<std::span<const Column>> runs = SplitByFile(field.columns);
  ValueLengths lengths{.tables = std::vector<Table<uint32_t>>(runs.size()), .range = field.value_length};
  std::vector<absl::Status> damage(runs.size());
  SF_RETURN_IF_ERROR(threads.ForEach(runs.size(), [&](size_t i) {
    absl::StatusOr<Table<uint32_t>> table =
        DeriveTable<uint32_t>(store, runs[i], {"lengths", ForEachLength, ValueCount});
    if (IsLastingDamage(damage[i] = table.status())) {
      table = DeriveTable<uint32_t>(store, runs[i], {"sound lengths", ForEachLengthAroundDamage, ValueCount});
    }
    SF_ASSIGN_OR_RETURN(lengths.tables[i], std::move(table));
    return absl::OkStatus();
  }));
  for (const absl::Status& status : damage) lengths.damage.Update(status);
  const bool knows_range = lengths.range.most != kUnknownLength;
  if (!knows_range) lengths.range = {kUnknownLength, 0, true};
  for (size_t i = 0; i < runs.size(); ++i) {
    std::span<const uint32_t> rest = lengths.tables[i].items();
    for (const uint64_t length : knows_range ? rest.first(0) : rest) {
      if (length == kUnreadLength) continue;
      lengths.range = {std::min(lengths.range.least, length), std::max(lengths.range.most, length), true};
    }
    for (const Column& column : runs[i]) {
      rest = rest.subspan(lengths.by_column.emplace_back(rest.first(ValueCount(column))).size());
    }
  }
  lengths.range.least = std::min(lengths.range.least, lengths.range.most);
  return lengths;
}

}  // namespace shardfeed::server
