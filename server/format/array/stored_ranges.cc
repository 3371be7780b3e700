#include "server/format/array/stored_ranges.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/storage/disk_cache.h"

namespace shardfeed::server {
namespace {

void AddByteRanges(const ArrayRef& ref, ByteSpan bytes, RangeSet& ranges) {
  ForEachFilePart(ref, bytes, [&](const ByteSource& source, ByteSpan part) {
    ranges.Add(source, part);
    return absl::OkStatus();
  }).IgnoreError();
}

void AddTileRanges(const ArrayRef& ref, uint64_t offset, const TileWalk& walk, RangeSet& ranges) {
  walk.ForEachCopy([&](const StridedCopy& copy) {
    if (copy.from_stride < copy.size + DiskCache::kPage) {  // No page lies between the pieces.
      return AddByteRanges(ref, {offset + copy.from, (copy.count - 1) * copy.from_stride + copy.size}, ranges);
    }
    for (uint64_t i = 0; i < copy.count; ++i) {
      AddByteRanges(ref, {offset + copy.from + i * copy.from_stride, copy.size}, ranges);
    }
  });
}

}  // namespace

TileWalk WalkRows(const ArrayRef& ref, const Projection& projection, Run rows) {
  const Encoding& encoding = ref.encoding();
  return {projection.Select(ref.shape(), rows), projection.axis(),
          encoding.storage == Storage::kChunked ? encoding.chunk_shape : ref.shape(), encoding.element_size,
          encoding.column_major};
}

uint64_t ChunkNumber(const ArrayRef& ref, const TileWalk& walk) {
  uint64_t number = 0;
  for (size_t d = 0; d < ref.shape().size(); ++d) {
    number = number * DivideRoundingUp(ref.shape()[d], ref.encoding().chunk_shape[d]) + walk.coordinate(d);
  }
  return number;
}

absl::Status ForEachFilePart(const ArrayRef& ref, ByteSpan bytes,
                             absl::FunctionRef<absl::Status(const ByteSource&, ByteSpan)> visit) {
  if (ref.encoding().storage != Storage::kExternal) return visit(*ref.file->source(), bytes);
  for (const Outside& range : ref.placement().parts.of(ref.shard().index().outside)) {
    if (bytes.offset < range.size && bytes.size > 0) {
      const uint64_t size = std::min(bytes.size, range.size - bytes.offset);
      SF_RETURN_IF_ERROR(visit(*ref.others->by_name.at(range.file).source, {range.offset + bytes.offset, size}));
      bytes.size -= size;
    }
    bytes.offset -= std::min(bytes.offset, range.size);
  }
  if (bytes.size == 0) return absl::OkStatus();
  return DataLoss(Describe(ref), ": its external files hold too few bytes; restore the file from a good copy");
}

void AddRowRanges(const ArrayRef& ref, const Projection& projection, Run rows, RangeSet& ranges) {
  const Encoding& encoding = ref.encoding();
  const uint64_t row_bytes = projection.RowElements(ref.shape()) * encoding.element_size;
  if (row_bytes == 0 || rows.count == 0) return;

  if (encoding.storage == Storage::kContiguous || encoding.storage == Storage::kExternal) {
    return projection.is_plain() && !encoding.column_major
               ? AddByteRanges(ref, {ref.placement().address + rows.first * row_bytes, rows.count * row_bytes}, ranges)
               : AddTileRanges(ref, ref.placement().address, WalkRows(ref, projection, rows), ranges);
  }
  if (encoding.storage != Storage::kChunked) return;
  TileWalk walk = WalkRows(ref, projection, rows);
  do {
    const std::optional<Chunk> chunk = ref.shard().FindChunk(*ref.array, ChunkNumber(ref, walk)).value_or(std::nullopt);
    if (!chunk) continue;
    encoding.filters.empty() ? AddTileRanges(ref, chunk->offset, walk, ranges)
                             : AddByteRanges(ref, {chunk->offset, chunk->size}, ranges);
  } while (walk.Next());
}

}  // namespace shardfeed::server
