#include "server/format/link_targets.h"

#include "common/status.h"
#include "common/text.h"
#include "server/storage/listing.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

fs::path Real(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? fs::path() : real;
}

std::string FolderOf(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

absl::Status LeadsOutside(const std::string& target) {
  const std::string folder = target.substr(0, std::max<size_t>(1, target.rfind('/')));
  return absl::PermissionDeniedError(absl::StrCat("it leads to ", Printable(target),
                                                  ", outside the dataset's folders; if that is intended, add ",
                                                  Quoted(folder), " to allow_folders"));
}

}  // namespace

void LinkTargets::Allow(const std::string& folder) {
  if (IsUrl(folder)) {
    urls_.insert(folder.ends_with('/') ? folder : folder + "/");
  } else if (fs::path real = Real(folder); !real.empty()) {
    folders_.insert(std::move(real));
  }
}

void LinkTargets::AllowBeside(const std::string& file, bool has_links) {
  if (IsUrl(file)) return Allow(FolderOf(file));
  if (const fs::path folder = fs::path(file).parent_path(); !folders_.contains(folder)) Allow(folder);
  if (has_links) Allow(Real(file).parent_path());
}

// Looks where libhdf5 does, and in its order, except that the working folder has no part in it.
absl::StatusOr<std::string> LinkTargets::Locate(const std::string& from, const std::string& stored_name) const {
  const fs::path stored = stored_name;
  if (IsUrl(from)) return LocateRemote(from, stored);
  const fs::path folder = fs::path(from).parent_path();
  fs::path path = ResolveFolders(folder / stored);
  if (stored.is_absolute() && Real(path).empty()) path = ResolveFolders(folder / stored.filename());
  const fs::path real = Real(path);
  if (real.empty()) {
    return NotFound("it needs ", Printable(ResolveFolders(folder / stored)),
                    ", which is missing; put that file back, or leave this out");
  }
  for (fs::path above = real; above.has_relative_path();) {
    above = above.parent_path();
    if (folders_.contains(above)) return path.string();
  }
  return LeadsOutside(real);
}

// An absolute path is the writer's, so the file is looked for beside this one.
absl::StatusOr<std::string> LinkTargets::LocateRemote(const std::string& from, const fs::path& stored) const {
  const size_t root = from.find('/', from.find("://") + 3);
  const fs::path path = fs::path(FolderOf(from).substr(root)) / (stored.is_absolute() ? stored.filename() : stored);
  const std::string target = from.substr(0, root) + path.lexically_normal().string();
  for (size_t slash = root; slash != std::string::npos; slash = target.find('/', slash + 1)) {
    if (urls_.contains(target.substr(0, slash + 1))) return target;
  }
  return LeadsOutside(target);
}

}  // namespace shardfeed::server
