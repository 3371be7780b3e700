#include "server/dataset/field_tables.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

using ReadColumn = absl::StatusOr<std::vector<uint64_t>> (*)(const Column& column, HelperPool& helpers);

uint64_t ValueCount(const Column& column) {
  return column.member == nullptr ? 0
                                  : SaturatingProduct(column.array.shape(), SaturatingProduct(column.member->shape));
}

absl::StatusOr<std::vector<uint64_t>> ListLengths(const Column& column, HelperPool& helpers) {
  std::vector<uint64_t> lengths;
  SF_RETURN_IF_ERROR(ReadLengths(column, helpers, [&](uint64_t length) { lengths.push_back(length); }));
  return lengths;
}

// Their sum, the least and the most.
absl::StatusOr<std::vector<uint64_t>> SummarizeLengths(const Column& column, HelperPool& helpers) {
  std::vector<uint64_t> summary = {0, kSaturated, 0};
  SF_RETURN_IF_ERROR(ReadLengths(column, helpers, [&](uint64_t length) {
    summary = {summary[0] + length, std::min(summary[1], length), std::max(summary[2], length)};
  }));
  return summary;
}

// Gives `use` each column's number and the `size` numbers that `read` makes of it. Neighbours in one file share a
// cache file, so that a million objects do not make a million files.
template <typename Use>
absl::Status ForEachCached(IndexStore& store, std::span<const Column> columns, absl::string_view what, ReadColumn read,
                           uint64_t (*size)(const Column&), Use use) {
  for (size_t first = 0, end = 0; first < columns.size(); first = end) {
    const IndexedFile* file = nullptr;
    StableHash inputs;
    StableHash which;
    uint64_t total = 0;
    for (; end < columns.size(); ++end) {
      const Column& column = columns[end];
      if (column.member == nullptr) continue;
      if (file != nullptr && file != column.array.file) break;
      file = column.array.file;
      inputs.AddNumber(column.array.files_identity());
      which.AddNumber(column.array.number()).AddText(column.member->name);
      total = SaturatingAdd(total, size(column));
    }
    const auto compute = [&]() -> absl::StatusOr<std::vector<uint64_t>> {
      std::vector<uint64_t> all;
      for (const Column& column : columns.subspan(first, end - first)) {
        if (column.member == nullptr) continue;
        SF_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, read(column, store.helpers()));
        all.insert(all.end(), numbers.begin(), numbers.end());
      }
      return all;
    };
    std::vector<uint64_t> numbers;
    if (file != nullptr) {
      SF_ASSIGN_OR_RETURN(numbers, store.Numbers(*file, absl::StrCat(what, which.value()), inputs.value(), compute));
    }
    if (numbers.size() != total) {
      SF_ASSIGN_OR_RETURN(numbers, compute());
    }
    std::span<const uint64_t> rest = numbers;
    for (size_t i = first; i < end; ++i) {
      SF_RETURN_IF_ERROR(use(i, rest.first(size(columns[i]))));
      rest = rest.subspan(size(columns[i]));
    }
  }
  return absl::OkStatus();
}

// Appends one object's slices, which must lie within `rows`.
absl::Status AddSlices(const Column& table, std::span<const uint64_t> numbers, bool are_lengths, uint64_t rows,
                       Field& field) {
  const Shape& shape = table.array.shape();
  const bool are_pairs = !are_lengths && shape.size() == 2 && shape[1] == 2;
  if (!table.member->shape.empty() || (shape.size() != 1 && !are_pairs)) {
    return FailedPrecondition(Describe(table.array), ": its shape is ", FormatShape(shape),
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
      return FailedPrecondition(Describe(table.array), ": slice ", FormatCount(i), " runs from ", FormatCount(first),
                                " to ", FormatCount(end), " but ", Quoted(field.path), " has ", CountOf(rows, "row"),
                                "; check that 'offsets' or 'lengths' names the right array");
    }
    field.slices.push_back({first, end - first});
    field.rows.least = std::min(field.rows.least, end - first);
    field.rows.most = std::max(field.rows.most, end - first);
  }
  // Offsets that give only starts or only ends would lose a sample in silence.
  const uint64_t start = are_lengths || numbers.empty() ? 0 : numbers[0];
  if (are_pairs || (start == 0 && end == rows)) return absl::OkStatus();
  return FailedPrecondition(Describe(table.array), ": its slices run from ", FormatCount(start), " to ",
                            FormatCount(end), " but ", Quoted(field.path), " has ", CountOf(rows, "row"),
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
  return ForEachCached(
      set.store(), tables, "counts", ReadCounts, ValueCount, [&](size_t i, std::span<const uint64_t> numbers) {
        if (tables[i].member != nullptr) {
          SF_RETURN_IF_ERROR(AddSlices(tables[i], numbers, config.lengths.has_value(), field.RowCount(i), field));
        }
        field.starts.push_back(field.slices.size());
        return absl::OkStatus();
      });
}

absl::Status MeasureHeapValues(IndexStore& store, Field& field) {
  const auto is_variable = [](const Column& column) {
    return column.member != nullptr && column.member->is_variable();
  };
  if (std::none_of(field.columns.begin(), field.columns.end(), is_variable)) return absl::OkStatus();
  std::vector<Column> columns = field.columns;
  std::replace_if(columns.begin(), columns.end(), std::not_fn(is_variable), Column());
  const uint64_t unit = field.is_variable_row ? DTypeSize(field.dtype) : 1;
  field.shortest_value = kSaturated;
  const auto summary_size = [](const Column& column) -> uint64_t { return column.member == nullptr ? 0 : 3; };
  SF_RETURN_IF_ERROR(ForEachCached(store, columns, "summary", SummarizeLengths, summary_size,
                                   [&](size_t, std::span<const uint64_t> summary) {
                                     field.variable_bytes.push_back(summary.empty() ? 0 : summary[0] * unit);
                                     if (summary.empty()) return absl::OkStatus();
                                     field.shortest_value = std::min(field.shortest_value, summary[1]);
                                     field.longest_value = std::max(field.longest_value, summary[2]);
                                     return absl::OkStatus();
                                   }));
  field.shortest_value = std::min(field.shortest_value, field.longest_value);
  if (!field.is_variable_row || !field.row_shape.empty() || !field.member_shape.empty()) return absl::OkStatus();
  return ForEachCached(store, columns, "lengths", ListLengths, ValueCount,
                       [&](size_t, std::span<const uint64_t> lengths) {
                         field.heap_starts.push_back(field.heap_lengths.size());
                         field.heap_lengths.insert(field.heap_lengths.end(), lengths.begin(), lengths.end());
                         return absl::OkStatus();
                       });
}

}  // namespace shardfeed::server
