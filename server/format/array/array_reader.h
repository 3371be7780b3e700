#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_READER_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_READER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "common/buffer.h"
#include "server/format/array/array_shard.h"
#include "server/format/array/filters.h"
#include "server/format/tiles.h"

namespace shardfeed::server {

// Reads rows of any ArrayShard's arrays as their stored elements. It decodes only the chunks that they touch, and
// caches nothing.
class ArrayReader : public RowReader {
 public:
  absl::Status Queue(const Column& column, const Projection& projection, Run rows, std::byte* out) override;
  absl::Status QueueBytes(const Column& column, uint64_t offset, std::span<std::byte> out) override {
    return QueueFlat(column, ArrayRef(column).placement().address + offset, out);
  }
  absl::Status Flush() override;

  // Filtered chunks, and reads by a helper.
  uint64_t units_decoded() const override { return chunks_decoded_; }

 private:
  absl::Status QueueRange(const ByteSource& source, uint64_t offset, std::span<std::byte> out);
  absl::Status QueueFlat(const ArrayRef& ref, uint64_t offset, std::span<std::byte> out);
  absl::Status QueueTile(const ArrayRef& ref, uint64_t offset, const TileWalk& walk, std::byte* out);
  absl::Status ReadChunks(const ArrayRef& ref, TileWalk walk, std::span<std::byte> out);
  absl::Status ReadChunk(const ArrayRef& ref, const Chunk& chunk, const TileWalk& walk, std::span<std::byte> out);
  absl::Status ReadByHelper(const ArrayRef& ref, const std::vector<Runs>& selection, size_t axis, std::byte* out);

  std::vector<std::pair<const ByteSource*, std::vector<ByteRange>>> queued_;
  size_t queued_ranges_ = 0;
  uint64_t queued_rows_ = 0;
  Buffer stored_;
  Buffer tile_;
  ChunkDecoder decoder_;
  uint64_t chunks_decoded_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_READER_H_
