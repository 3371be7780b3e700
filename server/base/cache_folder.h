#ifndef SHARDFEED_SERVER_BASE_CACHE_FOLDER_H_
#define SHARDFEED_SERVER_BASE_CACHE_FOLDER_H_

#include <atomic>
#include <filesystem>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

// Where what has been worked out is kept for the next start. Trouble with it costs only time and memory, and is logged
// once. Thread-safe.
class CacheFolder {
 public:
  // An empty `path` keeps nothing.
  explicit CacheFolder(std::filesystem::path path) : path_(std::move(path)) {}

  bool is_set() const { return !path_.empty(); }

  // Name a thing and not its version, so that a new version takes the old one's place. Empty if nothing is kept.
  std::filesystem::path PathOf(absl::string_view name, absl::string_view extension) const;

  // As WriteCacheFile.
  bool Store(const std::filesystem::path& path, absl::string_view key, absl::string_view contents);

  void NoteFailure(absl::string_view cause);

 private:
  const std::filesystem::path path_;
  std::atomic<bool> warned_ = false;
};

// The way out of a failure to write to the cache folder: `if_full`, unless the cause is that it may not be written.
std::string WayToCache(absl::string_view cause, absl::string_view if_full);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_CACHE_FOLDER_H_
