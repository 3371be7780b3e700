#include "server/storage/remote/remote_tree.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/base/thread_pool.h"
#include "server/storage/remote/content_encoding.h"
#include "server/storage/remote/remote_file.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {
namespace {

class FoldersInStore : public FolderTree {
 public:
  FoldersInStore(std::shared_ptr<StoreClient> store, Url root, FileResources& resources)
      : store_(std::move(store)), root_(std::move(root)), resources_(resources) {}

  absl::Status ForEachName(const std::string& folder, absl::FunctionRef<bool(absl::string_view, bool)> visit) override {
    SF_ASSIGN_OR_RETURN(last_, store_->lister().List({At(folder)}));
    for (const auto& [name, info] : last_.files) {
      if (!name.starts_with('.') && !visit(name, false)) return absl::OkStatus();
    }
    for (const std::string& name : last_.folders) {
      if (!name.starts_with('.') && !visit(name, true)) break;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<FileStamp>> StampsOf(std::span<const std::string> paths) override {
    constexpr size_t kAskedAtOnce = 32;
    std::vector<FileStamp> stamps(paths.size());
    std::vector<std::pair<size_t, ObjectInfo>> slow;
    for (size_t i = 0; i < paths.size(); ++i) {
      if (paths[i].empty() || paths[i].ends_with('/')) continue;
      auto listed = last_.files.extract(paths[i].substr(paths[i].rfind('/') + 1));
      ObjectInfo info = listed.empty() ? ObjectInfo() : listed.mapped().value_or(ObjectInfo());
      SF_ASSIGN_OR_RETURN(const bool is_quick, IsWhole(info) ? MayBeTakenForPlain(paths[i], info) : false);
      is_quick ? void(stamps[i] = {*info.size, 0, info.Save()}) : void(slow.emplace_back(i, std::move(info)));
    }
    ThreadPool waiters(std::min(slow.size(), kAskedAtOnce - 1));
    SF_RETURN_IF_ERROR(waiters.ForEach(slow.size(), [&](size_t i) {
      SF_ASSIGN_OR_RETURN(stamps[slow[i].first], AskForStamp(At(paths[slow[i].first]), slow[i].second));
      return absl::OkStatus();
    }));
    return stamps;
  }

  bool stamps_folders() const override { return false; }

  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& path,
                                                         const FileStamp& stamp) const override {
    const Url url = At(path);
    const std::optional<ObjectInfo> info = ObjectInfo::Load(stamp.remote);
    if (!info) return DataLoss(Printable(url.name()), ": its cached listing is damaged; empty the cache folder");
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file, OpenRemoteFile(store_, url.name(), url, *info));
    return info->encoding == ObjectInfo::Encoding::kCompressed ? OpenDecoded(resources_, file, stamp.size) : file;
  }

  absl::Status CheckContents(const std::string& path, const FileStamp& stamp, const ByteSource& file) const override {
    const ObjectInfo info = ObjectInfo::Load(stamp.remote).value_or(ObjectInfo());
    if (info.encoding != ObjectInfo::Encoding::kUnknown) return absl::OkStatus();
    SF_ASSIGN_OR_RETURN(const bool is_encoded, IsEncoded(*store_, At(path), info, file));
    if (!is_encoded) return absl::OkStatus();
    return MarkLasting(FailedPrecondition(
        Printable(file.name()),
        ": it is stored with a Content-Encoding, and the first file with its ending is not; store them all alike"));
  }

  uint64_t prefetch_room() const override { return store_->network().prefetch_room(); }

 private:
  Url At(const std::string& path) const { return root_.WithPath(root_.path + path); }

  static bool IsWhole(const ObjectInfo& info) { return info.size && info.tells_versions_apart(); }

  // Where a listing gives no encodings, the first file with each ending speaks for the rest.
  absl::StatusOr<bool> MayBeTakenForPlain(const std::string& path, const ObjectInfo& info) {
    constexpr size_t kMostEndings = 16;
    if (info.encoding != ObjectInfo::Encoding::kUnknown) return info.encoding == ObjectInfo::Encoding::kPlain;
    const std::string ending = std::filesystem::path(path).extension();
    if (!is_plain_.contains(ending)) {
      if (is_plain_.size() == kMostEndings) return true;
      SF_ASSIGN_OR_RETURN(const ObjectInfo first, store_->StoreOf(root_).Stat(At(path), nullptr));
      is_plain_[ending] = first.encoding == ObjectInfo::Encoding::kPlain;
    }
    return is_plain_[ending];
  }

  // A web server's index gives only names. A file that is encoded must be read for its size.
  absl::StatusOr<FileStamp> AskForStamp(const Url& url, ObjectInfo info) const {
    if (!IsWhole(info) || info.encoding == ObjectInfo::Encoding::kUnknown) {
      SF_ASSIGN_OR_RETURN(info, store_->StoreOf(url).Stat(url, nullptr));
    }
    if (!IsWhole(info)) {
      return FailedPrecondition(Printable(url.name()), ": its server gives no size, or neither an ETag nor ",
                                "Last-Modified; copy the folder, or pack it into tars");
    }
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file, OpenRemoteFile(store_, url.name(), url, info));
    SF_ASSIGN_OR_RETURN(const bool is_encoded, IsEncoded(*store_, url, info, *file));
    info.encoding = is_encoded ? ObjectInfo::Encoding::kCompressed : ObjectInfo::Encoding::kPlain;
    if (is_encoded) {
      SF_ASSIGN_OR_RETURN(file, OpenDecoded(resources_, file));
    }
    return FileStamp{file->size(), 0, info.Save()};
  }

  const std::shared_ptr<StoreClient> store_;
  const Url root_;
  FileResources& resources_;
  FolderContents last_;
  std::map<std::string, bool> is_plain_;  // By ending.
};

}  // namespace

std::unique_ptr<FolderTree> RemoteTree(std::shared_ptr<StoreClient> store, Url root, FileResources& resources) {
  return std::make_unique<FoldersInStore>(std::move(store), std::move(root), resources);
}

}  // namespace shardfeed::server
