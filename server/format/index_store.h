#ifndef SHARDFEED_SERVER_FORMAT_INDEX_STORE_H_
#define SHARDFEED_SERVER_FORMAT_INDEX_STORE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/format/array/helper_pool.h"
#include "server/format/formats.h"
#include "server/format/indexed_file.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {

// Gives files their indexes: from the cache folder if it can, and else from the file. Trouble with that folder costs
// only time. Thread-safe, and must outlive its files.
class IndexStore {
 public:
  // An empty `cache_folder` stores nothing.
  IndexStore(std::filesystem::path cache_folder, HelperPool& helpers, FileResources& resources)
      : cache_folder_(std::move(cache_folder)), helpers_(helpers), resources_(resources) {}

  // Callers that hold one version of a local file share it. `items` is as for HelperPool::Index.
  absl::StatusOr<std::shared_ptr<const IndexedFile>> Open(std::shared_ptr<const ByteSource> source,
                                                          const FormatOptions& options,
                                                          std::atomic<uint64_t>* items = nullptr);

  // Numbers that are worked out from a file's contents, such as lengths, cached beside its index. `what` tells one
  // such list from another, and `inputs` is a hash of whatever they depend on beside the file.
  absl::StatusOr<std::vector<uint64_t>> Numbers(const IndexedFile& file, absl::string_view what, uint64_t inputs,
                                                absl::FunctionRef<absl::StatusOr<std::vector<uint64_t>>()> compute);

  HelperPool& helpers() const { return helpers_; }
  FileResources& resources() const { return resources_; }

  // What tells apart the indexes of files, and of one file read in different ways.
  static std::string IndexName(const std::string& file, const FormatOptions& options);

  // Where something is cached, and the key that an index must have been stored with.
  std::filesystem::path CachePath(absl::string_view name, absl::string_view extension) const;
  static std::string CacheKey(const ByteSource& source, const FormatOptions& options);

 private:
  struct Slot {
    std::mutex mutex;
    std::weak_ptr<const IndexedFile> file;
  };

  bool Store(const std::filesystem::path& path, absl::string_view key, absl::string_view contents);
  bool LoadCached(IndexedFile& file, const std::string& name, const std::string& key);
  bool AttachChunks(IndexedFile& file, const std::string& key);
  absl::Status IndexAnew(IndexedFile& file, const FormatOptions& options, std::atomic<uint64_t>* items);
  void StoreIndex(IndexedFile& file, const std::string& name, const std::string& key);

  const std::filesystem::path cache_folder_;
  HelperPool& helpers_;
  FileResources& resources_;
  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
  std::atomic<uint64_t> chunks_in_memory_ = 0;
  std::atomic<bool> warned_ = false;
};

// Of the first and last 64 KiB. Part of the fingerprint.
absl::StatusOr<uint64_t> EndsChecksum(const ByteSource& source);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_INDEX_STORE_H_
