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
#include "server/format/format.h"
#include "server/format/helper_pool.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {

// Gives files their indexes: from the cache folder if it can, and else from the file. Thread-safe, and must outlive its
// shards.
class IndexStore {
 public:
  // An empty `cache_folder` stores nothing.
  IndexStore(std::filesystem::path cache_folder, HelperPool& helpers, FileResources& resources)
      : cache_(std::move(cache_folder)), helpers_(helpers), resources_(resources) {}

  // Callers that hold one version of a local file share it. `items` is as in an Opening.
  absl::StatusOr<std::shared_ptr<const Shard>> Open(std::shared_ptr<const ByteSource> source,
                                                    const FormatOptions& options,
                                                    std::atomic<uint64_t>* items = nullptr);

  // A table that is worked out from a file's contents, such as lengths, cached beside its index. `what` tells one such
  // table from another, and `inputs` is a hash of whatever it depends on beside the file.
  template <typename T>
  absl::StatusOr<Table<T>> Derive(const Shard& file, absl::string_view what, uint64_t inputs,
                                  absl::FunctionRef<absl::Status(TableWriter<T>&)> fill) {
    const std::string name = absl::StrCat(file.name(), "\n", what);
    const TableName table{name, absl::StrCat(name, "\n", file.identity(), "\n", inputs)};
    if (std::optional<Table<T>> cached = Table<T>::Open(cache_, table)) return *std::move(cached);
    TableWriter<T> writer(cache_, table, TableWriter<T>::Keep::kAlways);
    if (absl::Status status = fill(writer); !status.ok()) return status;
    return writer.Finish();
  }

  CacheFolder& cache() { return cache_; }
  HelperPool& helpers() const { return helpers_; }
  FileResources& resources() const { return resources_; }

  // What tells apart the indexes of files, and of one file read in different ways.
  static std::string IndexName(const std::string& file, const FormatOptions& options);

  // As Open begins; and caches the index of a shard that was made from that.
  Opening Prepare(std::shared_ptr<const ByteSource> source, const FormatOptions& options);
  void Store(const Opening& opening, const Shard& shard);

 private:
  struct Slot {
    std::mutex mutex;
    std::weak_ptr<const Shard> file;
  };

  absl::StatusOr<std::unique_ptr<const Shard>> LoadOrIndex(const Opening& opening);

  CacheFolder cache_;
  HelperPool& helpers_;
  FileResources& resources_;
  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_INDEX_STORE_H_
