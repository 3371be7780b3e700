// Where an array's rows lie in its files.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_STORED_RANGES_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_STORED_RANGES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/format/array/array_shard.h"
#include "server/format/projection.h"
#include "server/format/tiles.h"
#include "server/storage/range_set.h"

namespace shardfeed::server {

// Over the chunks that the rows touch, or over the whole array as one tile.
TileWalk WalkRows(const ArrayRef& ref, const Projection& projection, Run rows);

// Of the chunk that the walk is at.
uint64_t ChunkNumber(const ArrayRef& ref, const TileWalk& walk);

// Visits the parts of `bytes`, which count from the start of the file or of the external ranges end to end.
absl::Status ForEachFilePart(const ArrayRef& ref, ByteSpan bytes,
                             absl::FunctionRef<absl::Status(const ByteSource&, ByteSpan)> visit);

// Adds what reading the rows will read. What only a helper can find is left out, and so is whatever is damaged.
void AddRowRanges(const ArrayRef& ref, const Projection& projection, Run rows, RangeSet& ranges);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_STORED_RANGES_H_
