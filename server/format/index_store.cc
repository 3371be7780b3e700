#include "server/format/index_store.h"

#include "absl/strings/str_format.h"
#include "common/buffer.h"
#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/base/hash.h"
#include "server/base/log.h"
#include "server/base/wire.h"
#include "server/format/array/stored_chunk_table.h"
#include "server/format/detection.h"
#include "server/format/numpy/array_files.h"
#include "server/format/text/scanner.h"
#include "server/storage/local_file.h"
#include "server/storage/range_set.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

// A longer chunk table has a cache file of its own. Such tables are loaded until they total kMostChunksInMemory.
constexpr uint64_t kMostChunksInIndex = 256;
constexpr uint64_t kMostChunksInMemory = 500'000;

constexpr uint64_t kEndBytes = 64 << 10;

}  // namespace

std::string IndexStore::IndexName(const std::string& file, const FormatOptions& options) {
  return file + options.Key(ExpectedFormat(file, options));
}

std::string IndexStore::CacheKey(const ByteSource& source, const FormatOptions& options) {
  return absl::StrCat(kIndexVersion, "\n", IndexName(source.name(), options), "\n", source.version(), "\n",
                      HelperPool::PlugInVersion());
}

absl::StatusOr<std::shared_ptr<const IndexedFile>> IndexStore::Open(std::shared_ptr<const ByteSource> source,
                                                                    const FormatOptions& options,
                                                                    std::atomic<uint64_t>* items) {
  const std::string name = IndexName(source->name(), options);
  const std::string key = CacheKey(*source, options);
  auto file = std::make_shared<IndexedFile>();
  file->source = std::move(source);
  file->identity = StableHash().AddText(key).value();

  std::unique_lock slots_lock(mutex_);
  Slot& slot = slots_[name];
  slots_lock.unlock();
  std::lock_guard lock(slot.mutex);
  // A remote file is read with its own dataset's credentials.
  if (std::shared_ptr<const IndexedFile> held = slot.file.lock();
      held != nullptr && held->identity == file->identity && (!IsUrl(name) || held->source == file->source)) {
    return held;
  }
  if (!LoadCached(*file, name, key)) {
    SF_RETURN_IF_ERROR(IndexAnew(*file, options, items));
    StoreIndex(*file, name, key);
  } else if (IsText(file->index.format)) {
    SF_RETURN_IF_ERROR(OpenText(options, resources_.disk, *file));
  }
  slot.file = file;
  return file;
}

bool IndexStore::LoadCached(IndexedFile& file, const std::string& name, const std::string& key) {
  const std::optional<std::string> bytes = ReadCacheFile(CachePath(name, "index"), key);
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
  const absl::StatusOr<std::shared_ptr<const ByteSource>> table = OpenLocalFile(path, resources_.descriptors);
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

absl::Status IndexStore::IndexAnew(IndexedFile& file, const FormatOptions& options, std::atomic<uint64_t>* items) {
  const ByteSource& source = *file.source;
  RangeSet ends;
  ends.Add(source, {0, kEndBytes});
  ends.Add(source, {source.size() - std::min(source.size(), kEndBytes), kEndBytes});
  const Tickets tickets = ends.SendNow();
  SF_ASSIGN_OR_RETURN(const Format format, DetectFormat(source, options));
  if (IsText(format)) return IndexText(format, options, resources_.disk, file);
  SF_ASSIGN_OR_RETURN(file.index, format == Format::kHdf5  ? helpers_.Index(file.source, items)
                                  : format == Format::kNpy ? IndexNpy(source)
                                                           : IndexRaw(source, options));
  SF_ASSIGN_OR_RETURN(file.index.checksum, EndsChecksum(source));
  return absl::OkStatus();
}

void IndexStore::StoreIndex(IndexedFile& file, const std::string& name, const std::string& key) {
  std::vector<Chunk> chunks;
  if (file.index.chunk_count > kMostChunksInIndex) {
    if (!Store(CachePath(file.source->name(), "chunks"), key, EncodeChunkTable(file.index.chunks, file.identity))) {
      return;
    }
    chunks.swap(file.index.chunks);
  }
  Store(CachePath(name, "index"), key, ToWire(file.index));
  if (!chunks.empty() && !AttachChunks(file, key)) chunks.swap(file.index.chunks);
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

absl::StatusOr<uint64_t> EndsChecksum(const ByteSource& source) {
  const Buffer end(std::min(source.size(), kEndBytes));
  StableHash hash;
  for (const uint64_t offset : {uint64_t{0}, source.size() - end.size()}) {
    SF_RETURN_IF_ERROR(source.ReadAt(offset, end.span()));
    hash.AddBytes(end.span());
  }
  return hash.value();
}

}  // namespace shardfeed::server
