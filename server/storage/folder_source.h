#ifndef SHARDFEED_SERVER_STORAGE_FOLDER_SOURCE_H_
#define SHARDFEED_SERVER_STORAGE_FOLDER_SOURCE_H_

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "server/storage/folder_listing.h"

namespace shardfeed::server {

// A folder of many files as one source, whose bytes are theirs end to end. A file is opened only as it is read, and a
// change to it shows only then.
class FolderSource : public ByteSource {
 public:
  // `name` ends in '/'. It takes a listing that has been preserved, if `wanted` has its hash; or else the last, if
  // nothing is seen to have changed; or else a new one. If a `table` names its files, it goes by the name of that.
  static absl::StatusOr<std::shared_ptr<const FolderSource>> Make(std::string name, std::unique_ptr<FolderTree> tree,
                                                                  CacheFolder& cache, std::span<const uint64_t> wanted,
                                                                  std::shared_ptr<const ByteSource> table = nullptr);

  const FolderListing& listing() const { return listing_; }
  const std::string& path() const { return name_; }
  const std::shared_ptr<const ByteSource>& table() const { return table_; }
  void Preserve() const;

  const FolderSource* folder() const override { return this; }
  const std::string& name() const override { return table_ == nullptr ? name_ : table_->name(); }
  uint64_t size() const override { return listing_.total_bytes(); }
  std::string version() const override {
    return absl::StrCat(listing_.hash(), table_ == nullptr ? "" : " " + table_->version());
  }
  absl::Status Read(std::span<const ByteRange> ranges) const override;
  absl::Status CheckUnchanged(std::chrono::steady_clock::time_point since) const override {
    return table_ == nullptr ? absl::OkStatus() : table_->CheckUnchanged(since);
  }
  uint64_t prefetch_room() const override { return tree_->prefetch_room(); }
  void Prefetch(ByteSpan bytes, Due due, Tickets& tickets) const override;

  // All of one file, which is checked even if it is empty.
  absl::Status ReadFile(uint64_t entry, std::span<std::byte> out) const { return ReadPart(entry, 0, out); }

 private:
  FolderSource(std::string name, std::unique_ptr<FolderTree> tree, CacheFolder& cache, FolderListing listing,
               std::shared_ptr<const ByteSource> table)
      : name_(std::move(name)),
        tree_(std::move(tree)),
        cache_(cache),
        listing_(std::move(listing)),
        table_(std::move(table)) {}

  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenFile(uint64_t entry) const;
  absl::Status ReadPart(uint64_t entry, uint64_t offset, std::span<std::byte> out) const;

  const std::string name_;
  const std::unique_ptr<const FolderTree> tree_;
  CacheFolder& cache_;
  const FolderListing listing_;
  const std::shared_ptr<const ByteSource> table_;
  mutable std::mutex mutex_;
  mutable std::map<uint64_t, std::weak_ptr<const ByteSource>> fetching_;  // So that a read joins a prefetch.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_FOLDER_SOURCE_H_
