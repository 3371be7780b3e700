#ifndef SHARDFEED_SERVER_FORMAT_FILE_SET_H_
#define SHARDFEED_SERVER_FORMAT_FILE_SET_H_

#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/thread_pool.h"
#include "server/format/index_store.h"
#include "server/format/link_targets.h"

namespace shardfeed::server {

// How far the indexing of a dataset's files has got.
struct IndexProgress {
  const std::shared_ptr<std::atomic<uint64_t>> listed = std::make_shared<std::atomic<uint64_t>>();  // Names, by stores.
  std::atomic<uint64_t> files = 0;
  std::atomic<uint64_t> files_done = 0;
  std::atomic<uint64_t> items = 0;  // Objects, attributes and chunks that helpers have reported.

  // "3 of 100 files, 2,000 objects and chunks".
  std::string ToString() const;
};

// A file by its name in a FileSystem, and how to read it.
struct FileRequest {
  std::string name;
  const FormatOptions* options;
};

// For files that may not be whole yet.
struct Screening {
  std::function<absl::Status(const ByteSource&)> check;  // Before a file is indexed. Thread-safe.
  std::vector<absl::Status> faults;                      // By request.
};

// The files of one dataset, and those that they point to. It follows links, and keeps alive what it hands out.
// Errors give the cause and the way out; callers add what they were looking for. One thread at a time.
class FileSet {
 public:
  FileSet(IndexStore& store, const RemoteSettings& remote) : store_(store), system_(store.resources(), remote) {}

  FileSystem& system() { return system_; }
  const FileSystem& system() const { return system_; }

  // Folders are opened as these preserved listings have them, if any is theirs.
  void WantListings(std::vector<uint64_t> hashes) { wanted_listings_ = std::move(hashes); }

  // Each also allows whatever lies in or below a file's folder. Errors name the file.
  absl::StatusOr<const Shard*> Add(const FileRequest& request);
  // With `screening`, a file that fails it or can't be indexed is null, unless the fault may lie with its store.
  absl::StatusOr<std::vector<const Shard*>> AddAll(const std::vector<FileRequest>& requests, ThreadPool& threads,
                                                   IndexProgress& progress, Screening* screening = nullptr);

  // A path, which is relative to `base`, or a URL.
  absl::Status AllowFolder(const std::string& folder, const std::filesystem::path& base);

  const ValueRule* Keep(ValueRule rule) { return &rules_.emplace_back(std::move(rule)); }
  const Shard* Keep(std::unique_ptr<const Shard> derived) { return derived_.emplace_back(std::move(derived)).get(); }

  // Nothing if a name on the way does not exist. A link that leads nowhere is an error.
  absl::StatusOr<std::optional<Found>> Find(Node from, absl::string_view path);
  absl::StatusOr<Node> Follow(Node group, const Entry& child);

  // Checks that an array can be read, as far as can be known without reading it. The column has no member yet.
  absl::StatusOr<Column> Readable(Node node);

  // Whether all its files are as they were indexed, as far as can be told without asking a store.
  bool IsUnchanged() const;
  // Differs if any of its files might.
  uint64_t Version() const;

  IndexStore& store() const { return store_; }

  // --- For formats whose files name others.

  // Counts the links followed, and notes the files on the way.
  struct Trail {
    int links = 0;
    std::vector<const Shard*> files;
  };

  absl::StatusOr<std::optional<Found>> Find(Node from, absl::string_view path, Trail& trail);

  // Another file of the same format, and one of bare bytes, by the names that `from` has for them.
  absl::StatusOr<Node> OpenRoot(const Shard& from, const std::string& stored_name, Trail& trail);
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenBytes(const Shard& from, const std::string& stored_name);

 private:
  absl::StatusOr<Node> Follow(Node group, const Entry& child, Trail& trail);
  absl::StatusOr<std::shared_ptr<const Shard>> Open(const FileRequest& request, std::atomic<uint64_t>* items = nullptr,
                                                    const Screening* screening = nullptr);
  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenSource(const FileRequest& request);
  const Shard* Adopt(const std::shared_ptr<const Shard>& file);

  IndexStore& store_;
  FileSystem system_;
  std::vector<uint64_t> wanted_listings_;
  LinkTargets link_targets_;
  std::deque<ValueRule> rules_;
  std::vector<std::unique_ptr<const Shard>> derived_;
  std::map<std::string, std::shared_ptr<const Shard>> files_;
  std::map<std::string, std::shared_ptr<const ByteSource>> raw_files_;
  std::map<const Array*, std::unique_ptr<OtherFiles>> others_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FILE_SET_H_
