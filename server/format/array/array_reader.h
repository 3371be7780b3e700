#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_READER_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/buffer.h"
#include "server/format/array/filters.h"
#include "server/format/array/helper_pool.h"
#include "server/format/array/tiles.h"
#include "server/format/indexed_file.h"
#include "server/format/projection.h"
#include "server/format/text/row_reader.h"

namespace shardfeed::server {

// Reads rows of any array as its stored elements, in C order. It decodes only the chunks that they touch, and caches
// nothing. Errors name the file. One thread at a time.
class ArrayReader {
 public:
  explicit ArrayReader(HelperPool& helpers) : helpers_(helpers) {}

  // The rows exist, and the projection's picks fit. Bytes that need no decoding may only be queued, so that
  // neighbouring reads merge: the output is complete after Flush.
  absl::Status Queue(const ArrayRef& ref, const Projection& projection, Run rows, std::byte* out);
  absl::Status Flush();

  // Likewise for some bytes of an array that IsFlat, counted from its first.
  absl::Status QueueBytes(const ArrayRef& ref, uint64_t offset, std::span<std::byte> out) {
    return QueueFlat(ref, ref.array->address + offset, out);
  }

  absl::Status Read(const ArrayRef& ref, const Projection& projection, Run rows, std::byte* out);

  // What the elements of text columns point to. It is emptied by each Read, and may be taken after a Flush.
  TextArena TakeArena() { return text_ == nullptr ? TextArena() : std::exchange(text_->arena(), {}); }

  // Filtered chunks decoded so far, and reads by a helper.
  uint64_t chunks_decoded() const { return chunks_decoded_; }

  // The most memory that reading from the array takes, beside the output.
  static uint64_t ScratchBytes(const Encoding& encoding);

 private:
  absl::Status QueueRange(const ByteSource& source, uint64_t offset, std::span<std::byte> out);
  absl::Status QueueFlat(const ArrayRef& ref, uint64_t offset, std::span<std::byte> out);
  absl::Status QueueTile(const ArrayRef& ref, uint64_t offset, const TileWalk& walk, std::byte* out);
  absl::Status ReadChunks(const ArrayRef& ref, TileWalk walk, std::span<std::byte> out);
  absl::Status ReadChunk(const ArrayRef& ref, const Chunk& chunk, const TileWalk& walk, std::span<std::byte> out);
  absl::Status ReadByHelper(const ArrayRef& ref, const std::vector<Runs>& selection, size_t axis, std::byte* out);

  HelperPool& helpers_;
  const ByteSource* queued_source_ = nullptr;
  std::vector<ByteRange> queued_;
  Buffer stored_;
  Buffer tile_;
  ChunkDecoder decoder_;
  std::unique_ptr<TextRowReader> text_;
  uint64_t chunks_decoded_ = 0;
};

// Whether the rows are stored end to end, just as they are read.
bool IsFlat(const Encoding& encoding, const Projection& projection);

// Whether reading a row decodes more than the row, or at least costs more than copying it.
bool IsDecoded(const Encoding& encoding);

// The number of consecutive rows that are best read together: a chunk's height, where there are chunks.
// Orders are cut at multiples of it, so stored states depend on it.
uint64_t BandHeight(const ArrayRef& ref, size_t axis);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_READER_H_
