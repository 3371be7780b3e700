#ifndef SHARDFEED_SERVER_FORMAT_ZARR_CHUNKS_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_CHUNKS_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/format/zarr/pipeline.h"
#include "server/storage/fetch_queue.h"
#include "server/storage/key_store.h"

namespace shardfeed::server {

// How an array's chunks are named and stored.
struct ChunkLayout {
  Shape shape;  // The array's.
  ChunkSpec stored;
  Pipeline codecs;
  std::string folder;  // Empty, or ending in '/'.
  std::string separator = ".";
  bool has_prefix = false;  // The "c" of version 3.

  // The smallest pieces that are read alone.
  const ChunkSpec& chunk() const { return codecs.sharding() == nullptr ? stored : codecs.sharding()->inner; }
};

// One array's chunks, by their numbers in C order. They are not listed, so their sizes are not known until they are
// read. To be prefetched by range all the same, they pose as a file that has an equal slot for each. Thread-safe.
class Chunks : public ByteSource, public std::enable_shared_from_this<Chunks> {
 public:
  // `store` is the source that `keys` belong to. `lookups` outlives it.
  Chunks(ChunkLayout layout, std::shared_ptr<const ByteSource> store, std::shared_ptr<const KeyStore> keys,
         FetchQueue& lookups);

  const ChunkLayout& layout() const { return layout_; }
  const Shape& grid() const { return grid_; }
  ByteSpan SlotOf(uint64_t number) const { return {number * slot_, slot_}; }

  // False if it is absent, and `out` is then as it was. Errors name its file.
  absl::StatusOr<bool> Decode(uint64_t number, std::span<std::byte> out, Arena& arena) const;

  const std::string& name() const override { return store_->name(); }
  uint64_t size() const override;
  std::string version() const override { return store_->version(); }
  absl::Status Read(std::span<const ByteRange> ranges) const override;
  absl::Status CheckUnchanged(std::chrono::steady_clock::time_point since) const override {
    return store_->CheckUnchanged(since);
  }
  uint64_t prefetch_room() const override { return store_->prefetch_room(); }
  void Prefetch(ByteSpan bytes, Due due, Tickets& tickets) const override;
  absl::Status Await(ByteSpan bytes) const override;

 private:
  struct Place {
    std::shared_ptr<const ByteSource> file;  // Null if it is absent.
    ByteSpan bytes;
  };
  struct Lookup;
  using Index = std::shared_ptr<const ShardingCodec::Index>;

  absl::StatusOr<Place> Find(uint64_t number, bool afresh) const;
  absl::StatusOr<Index> IndexOf(const ByteSource& shard) const;
  absl::StatusOr<bool> DecodeOnce(uint64_t number, bool afresh, std::span<std::byte> out, Arena& arena) const;

  const ChunkLayout layout_;
  const std::shared_ptr<const ByteSource> store_;
  const std::shared_ptr<const KeyStore> keys_;
  FetchQueue& lookups_;
  Shape grid_;
  const uint64_t slot_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Index> indexes_;  // Of some shards, by name and version.
  mutable std::map<uint64_t, std::weak_ptr<Lookup>> pending_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_CHUNKS_H_
