#include "server/format/array/array_shard.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/array/array_reader.h"
#include "server/format/array/stored_ranges.h"

namespace shardfeed::server {
namespace {

// Whether reading a row decodes more than the row, or at least costs more than copying it.
bool IsDecoded(const Encoding& encoding) {
  return encoding.storage == Storage::kHelper || (encoding.storage == Storage::kChunked && !encoding.filters.empty());
}

uint64_t UnitHeight(const ArrayRef& ref, size_t axis) {
  constexpr uint64_t kUnitBytes = 256 << 10;
  constexpr uint64_t kShortestRun = 512;
  constexpr uint64_t kLargestUnit = 64 << 20;
  const Encoding& encoding = ref.encoding();
  if (!encoding.chunk_shape.empty()) return encoding.chunk_shape[axis];
  if (ref.shape().empty() || (axis == 0 && !encoding.column_major && encoding.storage != Storage::kHelper)) return 1;
  const uint64_t row_bytes = std::max<uint64_t>(1, Projection(axis).RowElements(ref.shape()) * encoding.element_size);
  // In Fortran's order a row has one element in each column, so a unit takes a run that is worth a read from each.
  const uint64_t least =
      encoding.column_major ? std::min(kShortestRun / encoding.element_size, kLargestUnit / row_bytes) : 1;
  return std::max({uint64_t{1}, least, kUnitBytes / row_bytes});
}

// Whether an undecoded row lies in many short runs.
bool IsScattered(const ArrayRef& array, size_t axis) {
  constexpr uint64_t kLongRun = 8 << 10;
  const Encoding& encoding = array.encoding();
  if (encoding.storage == Storage::kUnwritten || encoding.storage == Storage::kInline) return false;
  if (encoding.column_major) return true;
  const Shape& tile = encoding.chunk_shape.empty() ? array.shape() : encoding.chunk_shape;
  uint64_t run = encoding.element_size;
  bool splits_rows = false;
  for (size_t d = 0; d < tile.size(); ++d) {
    if (d > axis) run *= tile[d];
    splits_rows |= d < axis ? array.shape()[d] > 1 : d > axis && tile[d] != array.shape()[d];
  }
  return splits_rows && run < kLongRun;
}

std::string StorageName(const Encoding& encoding) {
  if (!encoding.chunk_shape.empty()) return FormatShape(encoding.chunk_shape);
  switch (encoding.storage) {
    case Storage::kUnwritten:
      return "unwritten";
    case Storage::kInline:
      return "compact";
    case Storage::kExternal:
      return "external";
    case Storage::kHelper:
      return "-";
    default:
      return "contiguous";
  }
}

}  // namespace

absl::StatusOr<std::optional<Chunk>> ArrayShard::FindChunk(const Array& array, uint64_t number) const {
  const Slice parts = PlacementOf(array).parts;
  // Numbers rise by at least one a place, so where every chunk is written the first guess is right.
  uint64_t low = 0;
  uint64_t high = std::min<uint64_t>(parts.count, number + 1);
  for (uint64_t guess = high - 1; low < high; guess = low + (high - low) / 2) {
    const uint64_t place = parts.first + guess;
    SF_ASSIGN_OR_RETURN(const Chunk chunk, chunk_table_ ? chunk_table_->At(place) : index_.chunks[place]);
    if (chunk.number == number) return chunk;
    chunk.number < number ? low = guess + 1 : high = guess;
  }
  return std::nullopt;
}

absl::StatusOr<std::string> ArrayShard::ReadByHelper(const Column& column, const std::vector<Runs>& /*selection*/,
                                                     uint64_t /*size*/) const {
  return absl::InternalError(Describe(column) + ": its format has no helpers; clear the cache folder");
}

StorageSummary ArrayShard::SummarizeStorage(const Array& array) const {
  const Encoding& encoding = TypeOf(array);
  StorageSummary summary{.units = StorageName(encoding), .slow_because = encoding.helper_reason};
  if (encoding.filters.empty()) return summary;
  summary.codecs =
      absl::StrJoin(encoding.filters, ", ", [](std::string* out, const Filter& each) { *out += FilterName(each); });
  return summary;
}

Units ArrayShard::UnitsOf(const Column& column, const Projection& projection) const {
  const ArrayRef ref = column;
  Units units{.rows = projection.Rows(ref.shape()), .height = UnitHeight(ref, projection.axis())};
  if (IsDecoded(ref.encoding())) {
    units.access = Access::kCached;
  } else if (std::min(units.rows, units.height) > 1 && IsScattered(ref, projection.axis())) {
    units.access = Access::kCachedIfRoom;
  }
  return units;
}

UnitCost ArrayShard::CostOf(const Column& column, uint64_t /*unit*/) const {
  const Encoding& encoding = TypeOf(*column.array);
  const uint64_t copies = !IsDecoded(encoding) ? 0 : encoding.filters.size() > 1 ? 3 : 2;
  return {.scratch = copies * SaturatingProduct(encoding.chunk_shape, encoding.element_size)};
}

uint64_t ArrayShard::UnitsToDecode(const Column& column) const {
  const Encoding& encoding = TypeOf(*column.array);
  return encoding.storage == Storage::kChunked && IsDecoded(encoding) ? PlacementOf(*column.array).parts.count : 0;
}

void ArrayShard::AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const {
  if (is_remote()) AddRowRanges(column, projection, rows, ranges);  // A file leads only to files on its own side.
}

std::unique_ptr<RowReader> ArrayShard::NewReader() const { return std::make_unique<ArrayReader>(); }

DirectRead ArrayShard::PlanRead(const Column& column, const Projection& projection, Run rows) const {
  const Encoding& encoding = TypeOf(*column.array);
  return {rows.count * projection.RowElements(column.shape()) * encoding.element_size,
          PlacementOf(*column.array).address, IsFlat(encoding, projection)};
}

bool IsFlat(const Encoding& encoding, const Projection& projection) {
  const Storage storage = encoding.storage;
  return storage != Storage::kUnwritten && storage != Storage::kHelper && storage != Storage::kChunked &&
         projection.is_plain() && !encoding.column_major;
}

absl::StatusOr<std::optional<ValueRule>> CheckNothingDeclared(const FieldRequest& request,
                                                              std::span<const Column> columns) {
  const Column& column = columns[0];
  if (request.default_value) {
    return InvalidArgument(Describe(column), ": its format has no missing values; remove 'default'");
  }
  if (column.file->format().traits().needs_dtype ||
      request.dtype.value_or(column.member->dtype) == column.member->dtype) {
    return std::nullopt;
  }
  return InvalidArgument(Describe(column), ": its file says that it is ", TypeName(*column.member),
                         "; remove 'dtype', and ask for another type with --cast");
}

}  // namespace shardfeed::server
