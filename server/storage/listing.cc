#include "server/storage/listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

constexpr auto kExtensions =
    std::to_array<absl::string_view>({".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".loom", ".mat", ".nc", ".nc4", ".nxs"});

// Hidden entries included. A folder that can't be read is an error, since its files would be left out in silence.
absl::StatusOr<std::vector<fs::directory_entry>> Entries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator(); at.increment(error)) {
    entries.push_back(*at);
  }
  if (!error || error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) return entries;
  return FailedPrecondition(Printable(folder.string()), ": ", error.message(), "; let the daemon's user list it");
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// A dangling link exists: opening it then names it.
bool Exists(const fs::path& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 || errno == EACCES;
}

// What ".." means depends on links, so a path that has it is resolved. Others keep their spelling.
std::string Tidy(const fs::path& path) {
  return std::find(path.begin(), path.end(), "..") == path.end() ? path.lexically_normal().string()
                                                                 : ResolveFolders(path);
}

absl::Status AddFolder(const fs::path& folder, std::vector<std::string>& files) {
  SF_ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, Entries(folder));
  for (const fs::path& path : entries) {
    const std::string extension = absl::AsciiStrToLower(path.extension().string());
    if (path.filename().string()[0] != '.' && std::count(kExtensions.begin(), kExtensions.end(), extension) > 0 &&
        !IsFolder(path)) {
      files.push_back(Tidy(path));
    }
  }
  return absl::OkStatus();
}

absl::Status AddMatches(const fs::path& at, std::span<const std::string> parts, std::vector<std::string>& files) {
  if (parts.empty()) {
    if (IsFolder(at)) return AddFolder(at, files);
    if (Exists(at)) files.push_back(Tidy(at));
    return absl::OkStatus();
  }
  const std::string& part = parts[0];
  if (!HasWildcard(part) || Exists(at / part)) return AddMatches(at / part, parts.subspan(1), files);
  const bool any_depth = part == "**";
  if (any_depth) SF_RETURN_IF_ERROR(AddMatches(at, parts.subspan(1), files));
  SF_ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, Entries(at));
  for (const fs::directory_entry& entry : entries) {
    std::error_code ignored;
    if (!MatchesWildcard(part, entry.path().filename().string())) continue;
    if (any_depth && (entry.is_symlink(ignored) || !entry.is_directory(ignored))) continue;
    SF_RETURN_IF_ERROR(AddMatches(entry.path(), any_depth ? parts : parts.subspan(1), files));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListFiles(const std::vector<std::string>& patterns, const fs::path& base) {
  std::vector<std::string> files;
  for (const std::string& pattern : patterns) {
    if (absl::StrContains(pattern, "://")) {
      return Unimplemented(Printable(pattern), ": URLs are not served yet; copy or mount the files locally");
    }
    if (pattern.empty()) return InvalidArgument("a path is empty; name a file, a folder or a glob");
    const size_t before = files.size();
    const fs::path path = pattern;
    const fs::path relative = path.relative_path();
    const std::vector<std::string> parts(relative.begin(), relative.end());
    SF_RETURN_IF_ERROR(AddMatches(path.is_absolute() ? path.root_path() : base, parts, files));
    if (files.size() > before) continue;
    const std::string shown = Printable((base / path).lexically_normal().string());
    if (!IsFolder(base / path)) return NotFound(shown, ": no file matches; check the path");
    return NotFound(shown, ": no file in this folder ends in ", absl::StrJoin(kExtensions, ", "),
                    "; name the files with a glob, such as '**/*.h5' for those in subfolders");
  }
  SortNaturally(files);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

std::string ResolveFolders(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(path.parent_path(), error);
  return error ? path : folder / path.filename();
}

std::string CommonFolder(const std::vector<std::string>& files) {
  std::string folder = files.front();
  for (const std::string& file : files) {
    folder.erase(std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first, folder.end());
  }
  folder.erase(folder.rfind('/') + 1);
  return folder;
}

}  // namespace shardfeed::server
