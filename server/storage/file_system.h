#ifndef SHARDFEED_SERVER_STORAGE_FILE_SYSTEM_H_
#define SHARDFEED_SERVER_STORAGE_FILE_SYSTEM_H_

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/cache_folder.h"
#include "server/base/machine.h"
#include "server/base/store_threads.h"
#include "server/storage/byte_source.h"
#include "server/storage/descriptor_pool.h"
#include "server/storage/listing.h"
#include "server/storage/remote/network.h"
#include "server/storage/remote/remote_listing.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

// What the files of all datasets share. Thread-safe, and must outlive them.
class FileResources {
 public:
  // `cache_folder` may be empty. `buffer_bytes` is as for Network.
  FileResources(size_t open_files, const std::filesystem::path& cache_folder, uint64_t cache_bytes,
                uint64_t buffer_bytes)
      : descriptors(open_files - open_files / 4),
        disk(cache_folder.empty() ? cache_folder : cache_folder / "data", cache_bytes, open_files / 4),
        network(disk, buffer_bytes) {}

  // Expands compressed files, one for each core. Each store's have a queue of their own.
  FetchQueue& ExpansionsOf(const ByteSource& file) { return expansions_.Of(OriginOf(file.name())); }

  DescriptorPool descriptors;
  DiskCache disk;
  Network network;
  StoreThreads store_threads;
  std::mutex long_record;  // Held while a very long record is indexed, so that memory has only one.

 private:
  FetchQueues expansions_{UsableCores()};
};

// Paths, folders, globs and URLs, which may have braces; and manifests, which hold a path or a URL on each line.
struct FilePatterns {
  std::vector<std::string> files;
  std::vector<std::string> files_from;

  bool empty() const { return files.empty() && files_from.empty(); }
  auto operator<=>(const FilePatterns&) const = default;
};

// Files by name, wherever they lie, as one dataset may reach them. A name is an absolute path, or a URL that is decoded
// and has no login or query, so it may be shown and is alike for copies of a dataset. Thread-safe.
class FileSystem {
 public:
  FileSystem(FileResources& resources, const RemoteSettings& settings);

  // The names, each once and in natural order. Paths are relative to `base`. A pattern that gives none is an error.
  absl::StatusOr<std::vector<std::string>> List(const FilePatterns& patterns, const std::filesystem::path& base,
                                                const FolderRule& rule);

  // The name of one file that the dataset's owner has named.
  absl::StatusOr<std::string> NameOf(const std::string& path_or_url, const std::filesystem::path& base);

  // The version that the file had when it was first opened or listed here.
  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& name);

  // Whether List gave this name for a folder that is taken whole. It ends in '/'. `wanted` is as for a FolderSource.
  bool IsFolder(const std::string& name);
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFolder(const std::string& name, CacheFolder& cache,
                                                               std::span<const uint64_t> wanted);

  // The folder whose files a table names. `folder` is relative to the table's own.
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFolderOf(const std::string& table, const std::string& folder,
                                                                 CacheFolder& cache, std::span<const uint64_t> wanted);

 private:
  absl::StatusOr<Url> Trusted(const std::string& text);
  std::string Remember(RemoteEntry entry);
  absl::StatusOr<RemoteEntry> Recall(const std::string& name);
  absl::Status AddPattern(const std::string& pattern, const std::filesystem::path& base, const FolderRule& rule,
                          std::vector<std::string>& names);
  absl::Status AddFiles(const std::string& pattern, const std::filesystem::path& base, const FolderRule& rule,
                        std::vector<std::string>& names);
  bool AddWhole(const std::string& pattern, const std::filesystem::path& base, const FolderRule& rule,
                std::vector<std::string>& names);
  std::unique_ptr<FolderTree> TreeOf(const std::string& name, const std::optional<Url>& url);
  absl::Status AddManifest(const std::string& manifest, std::vector<std::string>& names);

  FileResources& resources_;
  const std::shared_ptr<StoreClient> store_;
  std::mutex mutex_;
  std::map<std::string, RemoteEntry> entries_;
  std::map<std::string, std::string> names_;   // By the whole URL.
  std::map<std::string, size_t> namesakes_;    // How many URLs have each name but for their queries.
  std::map<std::string, std::string> logins_;  // By origin.
  std::map<std::string, std::weak_ptr<const ByteSource>> open_;
  std::map<std::string, std::optional<Url>> folders_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_FILE_SYSTEM_H_
