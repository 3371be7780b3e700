#include "server/storage/remote/remote_tree.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"
#include "server/base/thread_pool.h"
#include "server/base/wire.h"
#include "server/storage/remote/remote_file.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {
namespace {

class FoldersInStore : public FolderTree {
 public:
  FoldersInStore(std::shared_ptr<StoreClient> store, Url root) : store_(std::move(store)), root_(std::move(root)) {}

  absl::Status ForEachName(const std::string& folder, absl::FunctionRef<bool(absl::string_view, bool)> visit) override {
    SF_ASSIGN_OR_RETURN(last_, store_->StoreOf(root_).List(*store_, At(folder), "", false));
    for (const auto& [name, info] : last_.files) {
      if (!name.starts_with('.') && !visit(name, false)) return absl::OkStatus();
    }
    for (const std::string& name : last_.folders) {
      if (!name.starts_with('.') && !visit(name, true)) break;
    }
    return absl::OkStatus();
  }

  // A web server's index gives only names, so it is asked about each file.
  absl::StatusOr<std::vector<FileStamp>> StampsOf(std::span<const std::string> paths) override {
    constexpr size_t kAskedAtOnce = 32;
    std::vector<FileStamp> stamps(paths.size());
    std::vector<size_t> unknown;
    for (size_t i = 0; i < paths.size(); ++i) {
      if (paths[i].empty() || paths[i].ends_with('/')) continue;
      auto listed = last_.files.extract(paths[i].substr(paths[i].rfind('/') + 1));
      if (listed.empty() || !listed.mapped() || !ToStamp(*listed.mapped(), stamps[i])) unknown.push_back(i);
    }
    ThreadPool waiters(std::min(unknown.size(), kAskedAtOnce - 1));
    SF_RETURN_IF_ERROR(waiters.ForEach(unknown.size(), [&](size_t i) {
      const Url url = At(paths[unknown[i]]);
      SF_ASSIGN_OR_RETURN(const ObjectInfo info, RemoteObject::Stat(*store_, url));
      if (ToStamp(info, stamps[unknown[i]])) return absl::OkStatus();
      return FailedPrecondition(Printable(url.name()), ": its server gives no size, or neither an ETag nor ",
                                "Last-Modified; copy the folder, or pack it into tars");
    }));
    return stamps;
  }

  bool stamps_folders() const override { return false; }

  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& path,
                                                         const FileStamp& stamp) const override {
    ObjectInfo info{stamp.size};
    absl::string_view saved = stamp.remote;
    if (!TakeWire(saved, info.etag) || !TakeWire(saved, info.etag_is_weak) || !TakeWire(saved, info.modified)) {
      info = {};
    }
    const Url url = At(path);
    return OpenRemoteFile(store_, url.name(), url, std::move(info));
  }

  uint64_t prefetch_room() const override { return store_->network().prefetch_room(); }

 private:
  Url At(const std::string& path) const { return root_.WithPath(root_.path + path); }

  static bool ToStamp(const ObjectInfo& info, FileStamp& stamp) {
    stamp = {info.size.value_or(0), 0, ToWire(info.etag) + ToWire(info.etag_is_weak) + ToWire(info.modified)};
    return info.size && info.tells_versions_apart();
  }

  const std::shared_ptr<StoreClient> store_;
  const Url root_;
  FolderContents last_;
};

}  // namespace

std::unique_ptr<FolderTree> RemoteTree(std::shared_ptr<StoreClient> store, Url root) {
  return std::make_unique<FoldersInStore>(std::move(store), std::move(root));
}

}  // namespace shardfeed::server
