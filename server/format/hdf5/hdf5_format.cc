#include "server/format/hdf5/hdf5_format.h"

#include <H5public.h>
#include <sys/stat.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/cache_file.h"
#include "server/format/hdf5/hdf5_shard.h"
#include "server/format/hdf5/helper_main.h"
#include "server/format/hdf5/stored_chunk_table.h"
#include "server/storage/file_system.h"
#include "server/storage/local_file.h"

namespace shardfeed::server {
namespace {

// A longer chunk table has a cache file of its own.
constexpr uint64_t kMostChunksInIndex = 256;

absl::StatusOr<ArrayIndex> IndexByHelper(HelperPool& helpers, const std::shared_ptr<const ByteSource>& source,
                                         std::atomic<uint64_t>* items) {
  const absl::StatusOr<std::string> reply =
      helpers.Ask(kHdf5Helper, MessageKind::kIndex, {.work_bytes = source->size()}, source, {}, items);
  SF_RETURN_IF_ERROR(source->CheckUnchanged(std::chrono::steady_clock::now()));
  absl::StatusOr<ArrayIndex> index = reply.ok() ? DecodeIndex(*reply) : reply.status();
  if (index.ok() && index->chunks.size() != index->chunk_count) index = DecodeIndex("");
  if (absl::IsDataLoss(index.status())) return About(Printable(source->name()), index.status());
  return index;
}

std::filesystem::path ChunksPath(const Opening& opening) {
  return opening.resources.cache.PathOf(opening.source->name(), "chunks");
}

// Null if it is missing or damaged.
std::unique_ptr<const ChunkTable> OpenChunks(const Opening& opening, uint64_t count) {
  const std::filesystem::path path = ChunksPath(opening);
  const std::string& key = opening.index_name.key;
  const uint64_t identity = opening.identity();
  if (HasRoomForChunks(count)) return LoadChunkTable(ReadCacheFile(path, key).value_or(""), count, identity);
  const absl::StatusOr<std::shared_ptr<const ByteSource>> table =
      OpenLocalFile(path, opening.resources.files.descriptors);
  if (!table.ok()) return nullptr;
  return OpenChunkTable(*table, count, identity,
                        [resources = opening.resources, source = opening.source, identity, path,
                         key]() -> absl::StatusOr<std::vector<Chunk>> {
                          SF_ASSIGN_OR_RETURN(ArrayIndex index, IndexByHelper(resources.helpers, source, nullptr));
                          resources.cache.Store(path, key, EncodeChunkTable(index.chunks, identity));
                          return std::move(index.chunks);
                        });
}

class Hdf5 : public Format {
 public:
  Hdf5()
      : Format({.name = kHdf5Helper.format,
                .endings = {{".h5", 0},
                            {".hdf5", 0},
                            {".hdf", 0},
                            {".he5", 0},
                            {".h5ad", 0},
                            {".loom", 0},
                            {".mat", 0},
                            {".nc", 0},
                            {".nc4", 0},
                            {".nxs", 0},
                            {".nwb", Ending::kArchiveRank}},
                .magic = "\x89HDF\r\n\x1a\n",
                .choose_rule = CheckNothingDeclared,
                .is_table = false}) {}

  // What can be read depends on the filter plug-ins that a helper finds.
  std::string IndexVersion() const override {
    const char* path = std::getenv("HDF5_PLUGIN_PATH");
    std::string version = "1 " H5_VERS_INFO;
    for (const absl::string_view folder : absl::StrSplit(path == nullptr ? SHARDFEED_HDF5_PLUGIN_FOLDER : path, ':')) {
      struct stat info {};
      stat(std::string(folder).c_str(), &info);
      absl::StrAppend(&version, " ", folder, " ", info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec);
    }
    return version;
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    SF_ASSIGN_OR_RETURN(ArrayIndex index, IndexByHelper(opening.resources.helpers, opening.source, opening.items));
    SF_ASSIGN_OR_RETURN(index.checksum, EndsChecksum(*opening.source));
    std::unique_ptr<const ChunkTable> chunks;
    if (index.chunk_count > kMostChunksInIndex &&
        opening.resources.cache.Store(ChunksPath(opening), opening.index_name.key,
                                      EncodeChunkTable(index.chunks, opening.identity()))) {
      chunks = OpenChunks(opening, index.chunk_count);
    }
    if (chunks != nullptr) index.chunks = std::vector<Chunk>();
    return std::make_unique<Hdf5Shard>(*this, opening, std::move(index), std::move(chunks));
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    absl::StatusOr<ArrayIndex> index = DecodeIndex(saved);
    if (!index.ok()) return nullptr;
    std::unique_ptr<const ChunkTable> chunks;
    if (index->chunks.size() != index->chunk_count) {
      chunks = OpenChunks(opening, index->chunk_count);
      if (chunks == nullptr) return nullptr;
    }
    return std::make_unique<Hdf5Shard>(*this, opening, *std::move(index), std::move(chunks));
  }

  void RunHelper() const override { hdf5::RunHelper(); }
};

}  // namespace

const Format& Hdf5Format() {
  static const Hdf5 format;
  return format;
}

}  // namespace shardfeed::server
