#include "server/storage/local_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/storage/local_file.h"

namespace shardfeed::server {
namespace {

class FoldersOnDisk : public FolderTree {
 public:
  FoldersOnDisk(std::string root, DescriptorPool& pool) : root_(std::move(root)), pool_(pool) {}

  absl::Status ForEachName(const std::string& folder, absl::FunctionRef<bool(absl::string_view, bool)> visit) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> names(opendir((root_ + folder).c_str()), closedir);
    if (names == nullptr) return CannotList(folder);
    for (const dirent* entry = nullptr; errno = 0, (entry = readdir(names.get())) != nullptr;) {
      if (entry->d_name[0] == '.') continue;
      struct stat info {};
      const bool is_unclear = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
      if (is_unclear) fstatat(dirfd(names.get()), entry->d_name, &info, 0);
      if (!visit(entry->d_name, is_unclear ? S_ISDIR(info.st_mode) : entry->d_type == DT_DIR)) return absl::OkStatus();
    }
    return errno == 0 ? absl::OkStatus() : CannotList(folder);
  }

  // A link that leads nowhere is listed all the same, and is named when it is read.
  absl::StatusOr<std::vector<FileStamp>> StampsOf(std::span<const std::string> paths) override {
    std::vector<FileStamp> stamps;
    for (const std::string& path : paths) {
      struct stat info {};
      if (stat((root_ + path).c_str(), &info) != 0 && errno != ENOENT && errno != ELOOP && errno != ENOTDIR) {
        return CannotList(path);
      }
      stamps.push_back({S_ISREG(info.st_mode) ? static_cast<uint64_t>(info.st_size) : 0, NanosecondsOf(info.st_mtim)});
    }
    return stamps;
  }

  bool stamps_folders() const override { return true; }

  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& path,
                                                         const FileStamp& stamp) const override {
    absl::StatusOr<std::shared_ptr<const ByteSource>> file = OpenLocalFile(root_ + path, pool_);
    if (!file.ok() && stamp.modified == 0 && stamp.size == 0) {
      return DataLoss(Printable(root_ + path), ": it is a link that leads to no file; mend or remove it");
    }
    if (absl::IsNotFound(file.status())) return LocalFileChanged(root_ + path, "was removed");
    if (absl::IsInvalidArgument(file.status())) return MarkLasting(file.status());
    if (!file.ok() || ((*file)->size() == stamp.size && (*file)->modified() == stamp.modified)) return file;
    return LocalFileChanged(root_ + path, "changed");
  }

 private:
  absl::Status CannotList(const std::string& path) const {
    const std::string cause = ErrnoText(errno);
    return FailedPrecondition(Printable(root_ + path), ": ", cause, "; let the daemon's user list it");
  }

  const std::string root_;
  DescriptorPool& pool_;
};

}  // namespace

std::unique_ptr<FolderTree> LocalTree(std::string root, DescriptorPool& pool) {
  return std::make_unique<FoldersOnDisk>(std::move(root), pool);
}

}  // namespace shardfeed::server
