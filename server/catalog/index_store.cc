#include "server/catalog/index_store.h"

#include "absl/strings/str_format.h"
#include "common/buffer.h"
#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/base/hash.h"
#include "server/base/log.h"
#include "server/base/wire.h"
#include "server/catalog/stored_chunk_table.h"
#include "server/storage/local_file.h"

namespace shardfeed::server {
namespace {

// A longer chunk table has a cache file of its own. Such tables are loaded until they total kMostChunksInMemory.
constexpr uint64_t kMostChunksInIndex = 256;
constexpr uint64_t kMostChunksInMemory = 500'000;

}  // namespace

std::string IndexStore::CacheKey(const Source& source) {
  return absl::StrCat(kIndexVersion, "\n", source.name(), "\n", source.version(), "\n", HelperPool::PlugInVersion());
}

absl::StatusOr<std::shared_ptr<const Source>> IndexStore::OpenRaw(const std::string& path) {
  return OpenLocalFile(path, descriptors_);
}

absl::StatusOr<std::shared_ptr<const IndexedFile>> IndexStore::Open(const std::string& path,
                                                                    std::atomic<uint64_t>* items) {
  auto file = std::make_shared<IndexedFile>();
  SF_ASSIGN_OR_RETURN(file->source, OpenRaw(path));
  const std::string key = CacheKey(*file->source);
  file->identity = StableHash().AddText(key).value();

  std::unique_lock slots_lock(mutex_);
  Slot& slot = slots_[path];
  slots_lock.unlock();
  std::lock_guard lock(slot.mutex);
  if (std::shared_ptr<const IndexedFile> held = slot.file.lock(); held != nullptr && held->identity == file->identity) {
    return held;
  }
  if (!LoadCached(*file, key)) SF_RETURN_IF_ERROR(IndexAnew(*file, key, items));
  slot.file = file;
  return file;
}

bool IndexStore::LoadCached(IndexedFile& file, const std::string& key) {
  const std::optional<std::string> bytes = ReadCacheFile(CachePath(file.source->name(), "index"), key);
  absl::StatusOr<FileIndex> index = DecodeIndex(bytes ? *bytes : absl::string_view());
  if (!index.ok()) return false;
  file.index = *std::move(index);
  return file.index.chunks.size() == file.index.chunk_count || AttachChunks(file, key);
}

bool IndexStore::AttachChunks(IndexedFile& file, const std::string& key) {
  const std::filesystem::path path = CachePath(file.source->name(), "chunks");
  const uint64_t count = file.index.chunk_count;
  if (chunks_in_memory_ + count <= kMostChunksInMemory) {
    auto chunks = DecodeChunkTable(ReadCacheFile(path, key).value_or(""), file.identity);
    if (!chunks || chunks->size() != count) return false;
    chunks_in_memory_ += count;
    file.index.chunks = *std::move(chunks);
    return true;
  }
  const absl::StatusOr<std::shared_ptr<const Source>> table = OpenRaw(path);
  if (!table.ok()) return false;
  file.chunk_table = OpenChunkTable(
      *table, count, file.identity,
      [this, source = file.source, identity = file.identity, path, key]() -> absl::StatusOr<std::vector<Chunk>> {
        SF_ASSIGN_OR_RETURN(FileIndex index, helpers_.Index(source));
        Store(path, key, EncodeChunkTable(index.chunks, identity));
        return std::move(index.chunks);
      });
  return true;
}

absl::Status IndexStore::IndexAnew(IndexedFile& file, const std::string& key, std::atomic<uint64_t>* items) {
  const std::string& name = file.source->name();
  SF_ASSIGN_OR_RETURN(file.index, helpers_.Index(file.source, items));
  SF_ASSIGN_OR_RETURN(file.index.ends_checksum, EndsChecksum(*file.source));
  std::vector<Chunk> chunks;
  if (file.index.chunk_count > kMostChunksInIndex) {
    if (!Store(CachePath(name, "chunks"), key, EncodeChunkTable(file.index.chunks, file.identity))) {
      return absl::OkStatus();
    }
    chunks.swap(file.index.chunks);
  }
  Store(CachePath(name, "index"), key, ToWire(file.index));
  if (!chunks.empty() && !AttachChunks(file, key)) chunks.swap(file.index.chunks);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<uint64_t>> IndexStore::Numbers(
    const IndexedFile& file, absl::string_view what, uint64_t inputs,
    absl::FunctionRef<absl::StatusOr<std::vector<uint64_t>>()> compute) {
  const std::string name = absl::StrCat(file.source->name(), "\n", what);
  const std::string key = absl::StrCat(name, "\n", file.identity, "\n", inputs);
  const std::filesystem::path path = CachePath(name, "numbers");
  std::vector<uint64_t> numbers;
  if (FromWire(ReadCacheFile(path, key).value_or(""), numbers)) return numbers;
  SF_ASSIGN_OR_RETURN(numbers, compute());
  Store(path, key, ToWire(numbers));
  return numbers;
}

// Named for the file and not its version, so that a new version takes the old one's place.
std::filesystem::path IndexStore::CachePath(absl::string_view name, absl::string_view extension) const {
  if (cache_folder_.empty()) return {};
  return cache_folder_ / absl::StrFormat("%016x.%s", StableHash().AddText(name).value(), extension);
}

bool IndexStore::Store(const std::filesystem::path& path, absl::string_view key, absl::string_view contents) {
  if (path.empty()) return false;
  const absl::Status status = WriteCacheFile(path, key, contents);
  if (!status.ok() && !warned_.exchange(true)) {
    LogWarning(absl::StrCat(cache_folder_.string(), ": ", status.message(),
                            ", so the next start will index the files again; set --cache-dir to a folder with room"));
  }
  return status.ok();
}

absl::StatusOr<uint64_t> EndsChecksum(const Source& source) {
  const Buffer end(std::min<uint64_t>(source.size(), 64 << 10));
  StableHash hash;
  for (const uint64_t offset : {uint64_t{0}, source.size() - end.size()}) {
    SF_RETURN_IF_ERROR(source.ReadAt(offset, end.span()));
    hash.AddBytes(end.span());
  }
  return hash.value();
}

}  // namespace shardfeed::server
