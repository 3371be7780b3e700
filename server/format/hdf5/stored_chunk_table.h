// A chunk table in the cache folder, read a record at a time, so that it costs no memory however large it is.
#ifndef SHARDFEED_SERVER_FORMAT_HDF5_STORED_CHUNK_TABLE_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_STORED_CHUNK_TABLE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/format/array/array_shard.h"

namespace shardfeed::server {

// The contents of a cache file. Each record has a checksum that covers its place and the file's `identity`.
std::string EncodeChunkTable(const std::vector<Chunk>& chunks, uint64_t identity);

// Tables are kept in memory, which is quicker, until those that are alive have 500,000 chunks in all.
bool HasRoomForChunks(uint64_t count);

// Null unless there are `count` records, all sound.
std::unique_ptr<const ChunkTable> LoadChunkTable(absl::string_view bytes, uint64_t count, uint64_t identity);

// `table` is a cache file that ends in `count` records. If it is ever lost or damaged, `rebuild` takes its place.
std::unique_ptr<const ChunkTable> OpenChunkTable(std::shared_ptr<const ByteSource> table, uint64_t count,
                                                 uint64_t identity,
                                                 std::function<absl::StatusOr<std::vector<Chunk>>()> rebuild);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_STORED_CHUNK_TABLE_H_
