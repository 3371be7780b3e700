#ifndef SHARDFEED_SERVER_CATALOG_INDEX_STORE_H_
#define SHARDFEED_SERVER_CATALOG_INDEX_STORE_H_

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
#include "server/format/helper_pool.h"
#include "server/format/indexed_file.h"
#include "server/storage/descriptor_pool.h"

namespace shardfeed::server {

// Gives files their indexes: from the cache folder if it can, and else from a helper. Trouble with that folder costs
// only time. Thread-safe, and must outlive its files.
class IndexStore {
 public:
  // An empty `cache_folder` stores nothing.
  IndexStore(std::filesystem::path cache_folder, HelperPool& helpers, DescriptorPool& descriptors)
      : cache_folder_(std::move(cache_folder)), helpers_(helpers), descriptors_(descriptors) {}

  // `path` is absolute. Callers that hold one version of a file share it. `items` is as for HelperPool::Index.
  absl::StatusOr<std::shared_ptr<const IndexedFile>> Open(const std::string& path,
                                                          std::atomic<uint64_t>* items = nullptr);

  // For a file that has no structure of its own.
  absl::StatusOr<std::shared_ptr<const Source>> OpenRaw(const std::string& path);

  // Numbers that are worked out from a file's contents, such as lengths, cached beside its index. `what` tells one
  // such list from another, and `inputs` is a hash of whatever they depend on beside the file.
  absl::StatusOr<std::vector<uint64_t>> Numbers(const IndexedFile& file, absl::string_view what, uint64_t inputs,
                                                absl::FunctionRef<absl::StatusOr<std::vector<uint64_t>>()> compute);

  HelperPool& helpers() const { return helpers_; }

  // Where something is cached, and the key that an index must have been stored with.
  std::filesystem::path CachePath(absl::string_view name, absl::string_view extension) const;
  static std::string CacheKey(const Source& source);

 private:
  struct Slot {
    std::mutex mutex;
    std::weak_ptr<const IndexedFile> file;
  };

  bool Store(const std::filesystem::path& path, absl::string_view key, absl::string_view contents);
  bool LoadCached(IndexedFile& file, const std::string& key);
  bool AttachChunks(IndexedFile& file, const std::string& key);
  absl::Status IndexAnew(IndexedFile& file, const std::string& key, std::atomic<uint64_t>* items);

  const std::filesystem::path cache_folder_;
  HelperPool& helpers_;
  DescriptorPool& descriptors_;
  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
  std::atomic<uint64_t> chunks_in_memory_ = 0;
  std::atomic<bool> warned_ = false;
};

// Of the first and last 64 KiB. Part of the fingerprint.
absl::StatusOr<uint64_t> EndsChecksum(const Source& source);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CATALOG_INDEX_STORE_H_
