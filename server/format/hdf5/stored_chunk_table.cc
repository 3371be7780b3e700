#include "server/format/hdf5/stored_chunk_table.h"

#include <cstring>
#include <mutex>

#include "common/status.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

struct ChunkRecord {
  Chunk chunk;
  uint64_t checksum;
};
static_assert(std::has_unique_object_representations_v<ChunkRecord>);

uint64_t Checksum(const Chunk& chunk, uint64_t place, uint64_t identity) {
  return StableHash().AddNumber(identity + place).AddBytes(std::as_bytes(std::span(&chunk, 1))).value();
}

std::atomic<uint64_t> chunks_in_memory = 0;

class LoadedChunkTable : public ChunkTable {
 public:
  explicit LoadedChunkTable(std::vector<Chunk> chunks) : chunks_(std::move(chunks)) {
    chunks_in_memory += chunks_.size();
  }
  ~LoadedChunkTable() override { chunks_in_memory -= chunks_.size(); }

  absl::StatusOr<Chunk> At(uint64_t place) const override { return chunks_[place]; }

 private:
  const std::vector<Chunk> chunks_;
};

class StoredChunkTable : public ChunkTable {
 public:
  using Rebuild = std::function<absl::StatusOr<std::vector<Chunk>>()>;

  StoredChunkTable(std::shared_ptr<const ByteSource> table, uint64_t count, uint64_t identity, Rebuild rebuild)
      : table_(std::move(table)), count_(count), identity_(identity), rebuild_(std::move(rebuild)) {}

  absl::StatusOr<Chunk> At(uint64_t place) const override {
    ChunkRecord record{};
    const uint64_t from_end = (count_ - place) * sizeof(ChunkRecord);
    if (from_end <= table_->size() &&
        table_->ReadAt(table_->size() - from_end, std::as_writable_bytes(std::span(&record, 1))).ok() &&
        record.checksum == Checksum(record.chunk, place, identity_)) {
      return record.chunk;
    }
    std::lock_guard lock(mutex_);
    if (rebuilt_.empty()) {
      SF_ASSIGN_OR_RETURN(rebuilt_, rebuild_());
    }
    if (rebuilt_.size() == count_) return rebuilt_[place];
    return DataLoss("a file's chunks differ from its cached index; clear the cache folder and restart the daemon");
  }

 private:
  const std::shared_ptr<const ByteSource> table_;
  const uint64_t count_;
  const uint64_t identity_;
  const Rebuild rebuild_;
  mutable std::mutex mutex_;
  mutable std::vector<Chunk> rebuilt_;
};

}  // namespace

std::string EncodeChunkTable(const std::vector<Chunk>& chunks, uint64_t identity) {
  std::string bytes(chunks.size() * sizeof(ChunkRecord), '\0');
  for (size_t place = 0; place < chunks.size(); ++place) {
    const ChunkRecord record{chunks[place], Checksum(chunks[place], place, identity)};
    std::memcpy(&bytes[place * sizeof(ChunkRecord)], &record, sizeof(ChunkRecord));
  }
  return bytes;
}

bool HasRoomForChunks(uint64_t count) {
  constexpr uint64_t kMostChunksInMemory = 500'000;
  return count <= kMostChunksInMemory && chunks_in_memory + count <= kMostChunksInMemory;
}

std::unique_ptr<const ChunkTable> LoadChunkTable(absl::string_view bytes, uint64_t count, uint64_t identity) {
  if (bytes.size() / sizeof(ChunkRecord) != count) return nullptr;
  std::vector<Chunk> chunks(count);
  for (size_t place = 0; place < chunks.size(); ++place) {
    ChunkRecord record{};
    std::memcpy(&record, &bytes[place * sizeof(ChunkRecord)], sizeof(ChunkRecord));
    if (record.checksum != Checksum(record.chunk, place, identity)) return nullptr;
    chunks[place] = record.chunk;
  }
  return std::make_unique<LoadedChunkTable>(std::move(chunks));
}

std::unique_ptr<const ChunkTable> OpenChunkTable(std::shared_ptr<const ByteSource> table, uint64_t count,
                                                 uint64_t identity,
                                                 std::function<absl::StatusOr<std::vector<Chunk>>()> rebuild) {
  return std::make_unique<StoredChunkTable>(std::move(table), count, identity, std::move(rebuild));
}

}  // namespace shardfeed::server
