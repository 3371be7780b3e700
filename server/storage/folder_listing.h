#ifndef SHARDFEED_SERVER_STORAGE_FOLDER_LISTING_H_
#define SHARDFEED_SERVER_STORAGE_FOLDER_LISTING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/base/table.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// What tells a file's versions apart.
struct FileStamp {
  uint64_t size = 0;
  int64_t modified = 0;  // In nanoseconds, if it is local.
  std::string remote;    // Or else what its store says.
};

// A folder and those below it, wherever they lie. Paths are relative to it, and a folder's ends in '/' unless it is
// empty. Errors name the place.
class FolderTree {
 public:
  virtual ~FolderTree() = default;

  // Gives the names in one folder, in any order and without the hidden ones, until `visit` returns false.
  virtual absl::Status ForEachName(const std::string& folder,
                                   absl::FunctionRef<bool(absl::string_view name, bool is_folder)> visit) = 0;

  // Of some paths in the folder that was last gone through. Folders are among them.
  virtual absl::StatusOr<std::vector<FileStamp>> StampsOf(std::span<const std::string> paths) = 0;

  // Whether a folder's stamp changes whenever a name in it does.
  virtual bool stamps_folders() const = 0;

  // That version of the file, or a lasting error if it has another by now. Thread-safe.
  virtual absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& path,
                                                                 const FileStamp& stamp) const = 0;

  // For a file that has been opened and starts as compressed ones do: whether those are the bytes that were meant.
  virtual absl::Status CheckContents(const std::string& /*path*/, const FileStamp& /*stamp*/,
                                     const ByteSource& /*file*/) const {
    return absl::OkStatus();
  }

  virtual uint64_t prefetch_room() const { return 0; }
};

// Every path in a tree, with its stamp. A folder is followed by its files and then by its folders, each sorted by byte.
// Immutable, and cheap to copy.
class FolderListing {
 public:
  static absl::StatusOr<FolderListing> Make(FolderTree& tree, const std::string& name, CacheFolder& cache);

  // A copy in the cache, which takes the place of any other of that name.
  static std::optional<FolderListing> Load(const CacheFolder& cache, const std::string& name, uint64_t hash);
  void Save(CacheFolder& cache, const std::string& name) const;

  uint64_t hash() const { return hash_; }  // Of the paths and stamps.
  uint64_t size() const { return entries_.size() - 1; }

  absl::string_view PathOf(uint64_t i) const { return TextOf(i).substr(0, TextOf(i).find('\0')); }
  bool IsFolder(uint64_t i) const { return PathOf(i).empty() || PathOf(i).back() == '/'; }
  FileStamp StampOf(uint64_t i) const;

  // The first entry that does not come before a path; size() if there is none.
  uint64_t LowerBound(absl::string_view path) const;

  // As if the files lay end to end.
  ByteSpan BytesOf(uint64_t i) const { return {entries_[i].start, entries_[i + 1].start - entries_[i].start}; }
  uint64_t total_bytes() const { return entries_.back().start; }
  uint64_t EntryAt(uint64_t byte) const;

 private:
  struct Entry {
    uint64_t start;
    uint64_t text_start;  // Of its path, a null, and its remote stamp.
    int64_t modified;
  };

  class Walker;

  absl::string_view TextOf(uint64_t i) const {
    return {text_.begin() + entries_[i].text_start, entries_[i + 1].text_start - entries_[i].text_start};
  }

  Table<Entry> entries_;  // And where the last ends.
  Table<char> text_;
  uint64_t hash_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_FOLDER_LISTING_H_
