#include "server/storage/remote/remote_keys.h"

#include <deque>
#include <unordered_map>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "server/storage/remote/content_encoding.h"
#include "server/storage/remote/remote_file.h"

namespace shardfeed::server {
namespace {

// A file is asked about before it is read, so that the disk cache never gives an older version of it.
class KeysInStore : public KeyStore {
 public:
  KeysInStore(std::shared_ptr<StoreClient> store, Url root, FileResources& resources)
      : store_(std::move(store)), root_(std::move(root)), resources_(resources) {}

  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& key, bool afresh) const override {
    const std::shared_ptr<Known> known = KnownOf(key);
    std::lock_guard lock(known->mutex);
    if (afresh || !known->file) {
      SF_ASSIGN_OR_RETURN(known->file, Ask(At(key)));
    }
    return *known->file;
  }

  absl::StatusOr<std::vector<std::string>> FoldersIn(const std::string& folder) const override {
    const absl::Cleanup finish = [this] { store_->lister().Finish(); };
    SF_ASSIGN_OR_RETURN(const FolderContents contents, store_->lister().List({At(folder)}));
    return std::vector(contents.folders.begin(), contents.folders.end());
  }

 private:
  struct Known {
    std::mutex mutex;
    std::optional<std::shared_ptr<const ByteSource>> file;
  };

  Url At(const std::string& key) const { return root_.WithPath(root_.path + key); }

  std::shared_ptr<Known> KnownOf(const std::string& key) const {
    constexpr size_t kMostKnown = 8192;
    std::lock_guard lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (oldest_first_.size() == kMostKnown) {
      known_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    }
    return known_[oldest_first_.emplace_back(key)] = std::make_shared<Known>();
  }

  absl::StatusOr<std::shared_ptr<const ByteSource>> Ask(const Url& url) const {
    const absl::StatusOr<ObjectInfo> info = store_->StoreOf(url).Stat(url, nullptr);
    if (absl::IsNotFound(info.status()) && StoreClient::IsRefusal(info.status())) return nullptr;
    SF_RETURN_IF_ERROR(info.status());
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file, OpenRemoteFile(store_, url.name(), url, *info));
    SF_ASSIGN_OR_RETURN(const bool is_encoded, IsEncoded(*store_, url, *info, *file));
    return is_encoded ? OpenDecoded(resources_, file) : file;
  }

  const std::shared_ptr<StoreClient> store_;
  const Url root_;
  FileResources& resources_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, std::shared_ptr<Known>> known_;
  mutable std::deque<std::string> oldest_first_;
};

}  // namespace

std::shared_ptr<const KeyStore> RemoteKeyStore(std::shared_ptr<StoreClient> store, Url root, FileResources& resources) {
  return std::make_shared<KeysInStore>(std::move(store), std::move(root), resources);
}

}  // namespace shardfeed::server
