// A chunk table in the cache folder, read a record at a time, so that it costs no memory however large it is.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_STORED_CHUNK_TABLE_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_STORED_CHUNK_TABLE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/format/indexed_file.h"

namespace shardfeed::server {

// The contents of a cache file. Each record has a checksum that covers its place and the file's `identity`.
std::string EncodeChunkTable(const std::vector<Chunk>& chunks, uint64_t identity);

// Nothing unless every record is sound.
std::optional<std::vector<Chunk>> DecodeChunkTable(absl::string_view bytes, uint64_t identity);

// `table` is a cache file that ends in `count` records. If it is ever lost or damaged, `rebuild` takes its place.
std::unique_ptr<const ChunkTable> OpenChunkTable(std::shared_ptr<const ByteSource> table, uint64_t count,
                                                 uint64_t identity,
                                                 std::function<absl::StatusOr<std::vector<Chunk>>()> rebuild);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_STORED_CHUNK_TABLE_H_
