#include "server/storage/listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "absl/functional/function_ref.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

// Hidden entries included. A folder that can't be read is an error, since its files would be left out in silence.
absl::StatusOr<std::vector<fs::directory_entry>> Entries(const fs::path& folder,
                                                         absl::FunctionRef<bool(const fs::directory_entry&)> keeps) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator(); at.increment(error)) {
    if (keeps(*at)) entries.push_back(*at);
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

absl::Status AddNames(const fs::path& folder, const fs::path& part, const FolderRule& rule,
                      std::vector<std::string>& names) {
  const auto keeps = [&](const fs::directory_entry& entry) {
    std::error_code ignored;
    return entry.is_directory(ignored) || rule.IsOfInterest(entry.path().native());
  };
  SF_ASSIGN_OR_RETURN(const auto entries, Entries(part.empty() ? folder : folder / part, keeps));
  for (const fs::directory_entry& entry : entries) {
    const fs::path name = entry.path().filename();
    if (std::error_code ignored;
        !entry.is_directory(ignored) || (rule.IsDataFile(name.string()) && rule.NamesKeyStore(name.string()))) {
      names.push_back(part / name);
    } else if (rule.IsPart(name.string())) {
      SF_RETURN_IF_ERROR(AddNames(folder, part / name, rule, names));
    }
  }
  return absl::OkStatus();
}

absl::Status AddFolder(const fs::path& folder, const FolderRule& rule, std::vector<std::string>& files) {
  if (std::ranges::any_of(rule.KeyStoreMarks(), [&](const std::string& mark) { return Exists(folder / mark); })) {
    std::error_code ignored;
    const fs::path own = (folder / "").lexically_normal().parent_path();
    files.push_back(own.filename() == ".." ? fs::canonical(folder, ignored).string() : Tidy(own));
    return absl::OkStatus();
  }
  std::vector<std::string> names;
  SF_RETURN_IF_ERROR(AddNames(folder, "", rule, names));

  SF_RETURN_IF_ERROR(About(Printable(Tidy(folder)), rule.Pick(names)));
  for (const std::string& name : names) files.push_back(Tidy(folder / name));
  return absl::OkStatus();
}

absl::Status AddMatches(const fs::path& at, std::span<const std::string> parts, const FolderRule& rule,
                        std::vector<std::string>& files) {
  if (parts.empty()) {
    if (IsFolder(at)) return AddFolder(at, rule, files);
    if (Exists(at)) files.push_back(Tidy(at));
    return absl::OkStatus();
  }
  const std::string& part = parts[0];
  if (!HasWildcard(part) || Exists(at / part)) return AddMatches(at / part, parts.subspan(1), rule, files);
  const bool any_depth = part == "**";
  if (any_depth) SF_RETURN_IF_ERROR(AddMatches(at, parts.subspan(1), rule, files));
  const auto matches = [&](const fs::directory_entry& entry) {
    return MatchesWildcard(part, entry.path().filename().string());
  };
  SF_ASSIGN_OR_RETURN(const std::vector<fs::directory_entry> entries, Entries(at, matches));
  for (const fs::directory_entry& entry : entries) {
    std::error_code ignored;
    if (any_depth && (entry.is_symlink(ignored) || !entry.is_directory(ignored))) continue;
    SF_RETURN_IF_ERROR(AddMatches(entry.path(), any_depth ? parts : parts.subspan(1), rule, files));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListFiles(const std::string& pattern, const fs::path& base,
                                                   const FolderRule& rule) {
  if (pattern.empty()) return InvalidArgument("a path is empty; name a file, a folder or a glob");
  const fs::path path = pattern;
  const fs::path relative = path.relative_path();
  const std::vector<std::string> parts(relative.begin(), relative.end());
  std::vector<std::string> files;
  SF_RETURN_IF_ERROR(AddMatches(path.is_absolute() ? path.root_path() : base, parts, rule, files));
  if (!files.empty()) return files;
  const std::string shown = Printable((base / path).lexically_normal().string());
  return IsFolder(base / path) ? rule.NoneIn(shown) : NotFound(shown, ": no file matches; check the path");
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
