#ifndef SHARDFEED_SERVER_FORMAT_ZARR_PIPELINE_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_PIPELINE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/format/type.h"
#include "server/format/zarr/steps.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// What one stored chunk decodes to.
struct ChunkSpec {
  Shape shape;
  uint64_t element_size = 0;
  size_t swapped_width = 1;
  bool holds_views = false;
  std::shared_ptr<const std::string> fill;  // As FillValue gives it.

  uint64_t count() const;
  uint64_t bytes() const;

  // Views of the fill value last as long as the arena.
  void Fill(std::span<std::byte> out, Arena& arena) const;
};

struct ShardingCodec;

// An array's codecs. Immutable.
class Pipeline {
 public:
  // Errors give the cause and the way out.
  static absl::StatusOr<Pipeline> OfVersion2(const Json& array, const ChunkSpec& spec, bool is_big_endian);
  static absl::StatusOr<Pipeline> OfVersion3(const Json& codecs, ChunkSpec spec, int depth = 0);

  // Fills `out` exactly, or fails with the cause.
  absl::Status Decode(StoredBytes stored, std::span<std::byte> out, Arena& arena) const;

  // Null unless its stored chunks are shards whose inner chunks can be read alone.
  const ShardingCodec* sharding() const { return steps_.size() == 1 ? sharding_.get() : nullptr; }

  std::optional<uint64_t> stored_size() const { return size_; }  // Nothing if it varies.
  size_t step_count() const { return steps_.size(); }
  std::string Names() const;

 private:
  absl::Status AddTranspose(std::vector<uint64_t> order, ChunkSpec& spec);
  absl::Status AddSharding(const Json& settings, const ChunkSpec& spec, int depth);
  absl::Status AddNamed(const std::string& name, const Json& settings, ChunkSpec& spec);

  std::vector<CodecStep> steps_;  // In the order of writing.
  std::shared_ptr<const ShardingCodec> sharding_;
  std::optional<uint64_t> size_;
};

// Many chunks in one file, with an index of where each lies.
struct ShardingCodec {
  // For each inner chunk in C order, its offset and size. Both are all ones if it is absent.
  using Index = std::vector<ByteSpan>;

  // Where the index lies in a shard of that size, and what it says. Errors give the cause.
  absl::StatusOr<ByteSpan> PlaceOfIndex(uint64_t shard_size) const;
  absl::StatusOr<Index> DecodeIndex(StoredBytes stored, uint64_t shard_size) const;

  static bool IsAbsent(ByteSpan chunk) { return chunk.offset == UINT64_MAX && chunk.size == UINT64_MAX; }

  ChunkSpec inner;
  Shape grid;  // Of the inner chunks.
  Pipeline codecs;
  Pipeline index_codecs;
  bool index_is_first = false;
};

// A list of whole numbers.
std::optional<Shape> ShapeIn(const Json& list);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_PIPELINE_H_
