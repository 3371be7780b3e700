#include "server/storage/remote/remote_listing.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {
namespace {

constexpr size_t kDeepest = 32;

using Parts = std::span<const std::string>;

bool Matches(const std::string& part, const std::string& name) { return part == name || MatchesWildcard(part, name); }

RemoteEntry KeyStoreAt(const Url& folder) {
  return {folder.WithPath(std::string(absl::StripSuffix(folder.path, "/"))), std::nullopt, true};
}

// Whether the folder or one above it is named as a key store is. Listing it might then take very long.
bool LiesInKeyStore(const Url& url, const FolderRule& rule) {
  if (rule.IsDataFile(url.path) && !rule.NamesKeyStore(url.path)) return false;
  return std::ranges::any_of(std::vector<std::string>(absl::StrSplit(url.path, '/', absl::SkipEmpty())),
                             [&](const std::string& part) { return rule.NamesKeyStore(part); });
}

// It treats patterns as ListFiles does.
class Walker {
 public:
  Walker(StoreClient& store, const Url& pattern, const FolderRule& rule)
      : store_(store), pattern_(pattern), rule_(rule) {}

  // `folder` is a path that ends in '/'.
  absl::Status Walk(const std::string& folder, Parts parts, size_t depth = 0) {
    if (depth > kDeepest) return TooDeep(folder);
    if (parts.size() > 1 && !HasWildcard(parts[0])) return Walk(folder + parts[0] + "/", parts.subspan(1), depth);
    const bool any_depth = !parts.empty() && parts[0] == "**";
    const std::string start = parts.empty() ? "" : parts[0].substr(0, parts[0].find_first_of("*?[\\"));
    SF_ASSIGN_OR_RETURN(FolderContents contents, List(folder, start, any_depth));
    if (parts.empty() && std::ranges::any_of(rule_.KeyStoreMarks(),
                                             [&](const std::string& mark) { return contents.files.contains(mark); })) {
      found.push_back(KeyStoreAt(At(folder)));
      return absl::OkStatus();
    }
    // Such a folder is taken for a file, and is not looked into.
    std::erase_if(contents.folders, [&](const std::string& name) {
      return rule_.IsDataFile(name) && rule_.NamesKeyStore(name) && contents.files.try_emplace(name).second;
    });
    if (parts.empty()) SF_RETURN_IF_ERROR(AddParts(folder, "", contents.folders, contents.files, depth));
    SF_RETURN_IF_ERROR(AddFiles(folder, parts, contents.files));
    for (const std::string& name : contents.folders) {
      const std::string inner = absl::StrCat(folder, name, "/");
      const Parts rest = any_depth ? parts.subspan(1) : parts;
      if (!rest.empty() && Matches(rest[0], name)) SF_RETURN_IF_ERROR(Walk(inner, rest.subspan(1), depth + 1));
      if (any_depth && Matches("*", name)) SF_RETURN_IF_ERROR(Walk(inner, parts, depth + 1));
    }
    return absl::OkStatus();
  }

  std::vector<RemoteEntry> found;

 private:
  Url At(const std::string& path) const { return pattern_.WithPath(path); }

  absl::StatusOr<FolderContents> List(const std::string& folder, absl::string_view start, bool at_any_depth) {
    return store_.lister().List({At(folder), std::string(start), at_any_depth});
  }

  // Adds the files of those of `names`, which are the folders in `folder` + `inner`, that the rule takes for parts.
  absl::Status AddParts(const std::string& folder, const std::string& inner, const std::set<std::string>& names,
                        std::map<std::string, std::optional<ObjectInfo>>& files, size_t depth) {
    for (const std::string& name : names) {
      if (!rule_.IsPart(name)) continue;
      const std::string part = absl::StrCat(inner, name, "/");
      if (depth > kDeepest) return TooDeep(folder + part);
      SF_ASSIGN_OR_RETURN(const FolderContents contents, List(folder + part, "", true));
      for (const auto& [file, info] : contents.files) files[part + file] = info;
      SF_RETURN_IF_ERROR(AddParts(folder, part, contents.folders, files, depth + 1));
    }
    return absl::OkStatus();
  }

  absl::Status TooDeep(const std::string& folder) const {
    return FailedPrecondition(Printable(At(folder).name()), ": folders nest too deep; narrow the glob");
  }

  // A file is taken if it matches, or if its folder does and the rule picks it.
  absl::Status AddFiles(const std::string& folder, Parts parts,
                        std::map<std::string, std::optional<ObjectInfo>>& files) {
    std::map<std::string, std::vector<std::string>> by_folder;
    for (const auto& [name, info] : files) {
      std::vector<std::string> path = absl::StrSplit(name, '/');
      const bool ends_in_any_depth = !parts.empty() && parts.back() == "**";
      if (!ends_in_any_depth && MatchesPath(parts, path)) {
        found.push_back({At(folder + name), info});
        continue;
      }
      // Its folder is its own, or else one that it is in a part of.
      for (path.pop_back(); !MatchesPath(parts, path) && !path.empty() && rule_.IsPart(path.back());) path.pop_back();
      const std::string inner = path.empty() ? "" : absl::StrJoin(path, "/") + "/";
      if (MatchesPath(parts, path)) by_folder[inner].push_back(name.substr(inner.size()));
    }
    for (auto& [inner, names] : by_folder) {
      SF_RETURN_IF_ERROR(About(Printable(At(folder + inner).name()), rule_.Pick(names)));
      for (const std::string& name : names) {
        found.push_back({At(absl::StrCat(folder, inner, name)), files[inner + name]});
      }
    }
    return absl::OkStatus();
  }

  StoreClient& store_;
  const Url& pattern_;
  const FolderRule& rule_;
};

}  // namespace

bool MatchesPath(Parts pattern, Parts path) {
  if (pattern.empty()) return path.empty();
  if (path.empty()) return pattern[0] == "**" && MatchesPath(pattern.subspan(1), path);
  if (pattern[0] != "**") return Matches(pattern[0], path[0]) && MatchesPath(pattern.subspan(1), path.subspan(1));
  return MatchesPath(pattern.subspan(1), path) || (Matches("*", path[0]) && MatchesPath(pattern, path.subspan(1)));
}

absl::StatusOr<std::vector<RemoteEntry>> ListRemote(StoreClient& store, const Url& pattern, const FolderRule& rule) {
  // In HTTP a wildcard that was typed in its encoded form, or comes before a query, stands for itself.
  const bool is_glob = HasWildcard(pattern.path) && pattern.query.empty() &&
                       (pattern.is_bucket() || absl::StrContains(pattern.sent_path, '*'));
  if (!is_glob && LiesInKeyStore(pattern, rule) && !absl::EndsWithIgnoreCase(pattern.path, ".zip")) {
    return std::vector{KeyStoreAt(pattern)};
  }
  absl::Status as_file;
  if (!is_glob && !pattern.path.ends_with('/')) {
    if (!pattern.is_bucket() || rule.IsDataFile(pattern.path)) return std::vector<RemoteEntry>{{pattern}};
    const absl::StatusOr<ObjectInfo> info = store.StoreOf(pattern).Stat(pattern, nullptr);
    if (info.ok()) return std::vector<RemoteEntry>{{pattern, *info}};
    as_file = info.status();
    if (!absl::IsNotFound(as_file) && !absl::IsPermissionDenied(as_file)) return as_file;
  }
  Walker walker(store, pattern, rule);
  const std::vector<std::string> parts = absl::StrSplit(pattern.path, '/', absl::SkipEmpty());
  const absl::Status walked =
      is_glob ? walker.Walk("/", parts) : walker.Walk(pattern.path + (pattern.path.ends_with('/') ? "" : "/"), {});
  if (walked.ok() && !walker.found.empty()) return std::move(walker.found);
  if (!walked.ok()) return walked;
  if (!as_file.ok()) return as_file;
  if (!is_glob) return rule.NoneIn(Printable(pattern.name()));
  return NotFound(Printable(pattern.name()), ": no file matches; check the URL",
                  pattern.is_bucket() ? "" : ", or if the server lists no folders name the files in 'files_from'");
}

}  // namespace shardfeed::server
