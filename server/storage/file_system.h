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
#include "server/storage/byte_source.h"
#include "server/storage/file_resources.h"
#include "server/storage/listing.h"
#include "server/storage/remote/remote_listing.h"

namespace shardfeed::server {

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

  // Call it for all of a dataset's patterns before any is listed, so that no store gets what is meant for another.
  absl::Status Expect(const FilePatterns& patterns);

  // The names, each once and in natural order. Paths are relative to `base`. A pattern that gives none is an error.
  absl::StatusOr<std::vector<std::string>> List(const FilePatterns& patterns, const std::filesystem::path& base,
                                                const FolderRule& rule);

  // The name of one file that the dataset's owner has named.
  absl::StatusOr<std::string> NameOf(const std::string& path_or_url, const std::filesystem::path& base);

  // The version that the file had when it was first opened or listed here. If it has a Content-Encoding, the first
  // gives what was uploaded. The second is for readers that expand files themselves, and whose fingerprints count
  // stored sizes.
  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& name);
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenAsStored(const std::string& name);

  // Whether List gave this name for a folder that is taken whole. It ends in '/'. `wanted` is as for a FolderSource.
  bool IsFolder(const std::string& name);
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFolder(const std::string& name, CacheFolder& cache,
                                                               std::span<const uint64_t> wanted);

  // Null unless it is a folder that List gave as one file, or that `is_named_so`.
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenKeyStore(const std::string& name, bool is_named_so);

  // The folder whose files are named by the table in `source`. `folder` is relative to the table's own.
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFolderOf(std::shared_ptr<const ByteSource> source,
                                                                 const std::string& folder, CacheFolder& cache,
                                                                 std::span<const uint64_t> wanted);

  // Call the first before any listing.
  void CountListedIn(std::shared_ptr<std::atomic<uint64_t>> names) { store_->lister().CountNamesIn(std::move(names)); }
  Revisions revisions() const { return store_->revisions(); }

 private:
  absl::StatusOr<Url> Trusted(const std::string& text);
  std::string Remember(RemoteEntry entry);
  absl::StatusOr<RemoteEntry> Recall(const std::string& name);
  absl::Status AddPattern(const std::string& pattern, const std::filesystem::path& base, const FolderRule& rule,
                          std::vector<std::string>& names);
  absl::StatusOr<bool> AddDataset(const std::string& pattern, const FolderRule& rule, std::vector<std::string>& names);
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
  std::map<std::string, std::weak_ptr<const ByteSource>> decoded_;
  std::map<std::string, std::optional<Url>> folders_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_FILE_SYSTEM_H_
