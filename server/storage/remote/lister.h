#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_LISTER_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_LISTER_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>

#include "absl/status/statusor.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {

// Takes one dataset's listings through their pages. Each page is kept in the cache folder, so that a daemon which is
// restarted goes on where it was. A revision's pages stay there. Thread-safe.
class Lister {
 public:
  explicit Lister(StoreClient& client) : client_(client) {}

  absl::StatusOr<FolderContents> List(const ListingRequest& request);

  // Drops the pages that may change, once whatever needed them has ended in any way.
  void Finish();

  // Call it before any listing.
  void CountNamesIn(std::shared_ptr<std::atomic<uint64_t>> count) { names_ = std::move(count); }

 private:
  absl::StatusOr<FolderContents> ListPages(const ListingRequest& request, bool may_resume, bool& has_resumed);

  StoreClient& client_;
  std::shared_ptr<std::atomic<uint64_t>> names_ = std::make_shared<std::atomic<uint64_t>>();
  std::atomic<bool> has_told_of_resuming_ = false;
  std::mutex mutex_;
  std::set<std::filesystem::path> kept_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_LISTER_H_
