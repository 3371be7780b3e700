#include "server/storage/remote/remote_listing.h"

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <set>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestPage = 256 << 20;
constexpr size_t kDeepest = 32;

using Parts = std::span<const std::string>;

// By name within the folder.
struct Contents {
  std::map<std::string, std::optional<ObjectInfo>> files;
  std::set<std::string> folders;
};

absl::Status CheckWhole(const HttpResponse& response) {
  return response.status == 200 && !response.is_cut ? absl::OkStatus()
                                                    : absl::UnavailableError("a listing is not whole");
}

// With `at_any_depth` there are no folders, and names have slashes.
absl::StatusOr<Contents> ListBucket(RemoteStore& store, const Url& folder, absl::string_view start, bool at_any_depth) {
  const std::string prefix = folder.path.substr(1);
  Contents contents;
  std::set<std::string> tokens;
  for (std::string token;;) {
    HttpRequest request{.url = folder.WithPath("/"), .body_limit = kLargestPage};
    request.url.query = absl::StrCat(
        token.empty() ? "" : "continuation-token=" + PercentEncode(token) + "&", at_any_depth ? "" : "delimiter=%2F&",
        "encoding-type=url&list-type=2&prefix=", PercentEncode(absl::StrCat(prefix, start)));
    SF_ASSIGN_OR_RETURN(const HttpResponse response, store.Send(folder, request, CheckWhole));
    pugi::xml_document document;
    const bool is_xml = document.load_buffer(response.body.data(), response.body.size());
    const pugi::xml_node page = document.child("ListBucketResult");
    const bool is_truncated = page.child("IsTruncated").text().as_bool();
    token = page.child_value("NextContinuationToken");
    if (!is_xml || page.empty() || (is_truncated && (token.empty() || !tokens.insert(token).second))) {
      return FailedPrecondition(Printable(folder.name()),
                                ": the server's answer is not a page of an S3 listing; check ",
                                "remote.endpoint, or name the files in 'files_from'");
    }
    const bool is_encoded = page.child_value("EncodingType") == absl::string_view("url");
    const auto name_in = [&](const pugi::xml_node& node, const char* child) {
      std::string key = node.child_value(child);
      if (is_encoded) key = PercentDecode(absl::StrReplaceAll(key, {{"+", " "}}));
      return key.starts_with(prefix) ? key.substr(prefix.size()) : "";
    };
    for (const pugi::xml_node& object : page.children("Contents")) {
      const std::string name = name_in(object, "Key");
      if (name.empty() || name.ends_with('/')) continue;  // It only marks a folder.
      ObjectInfo& info = contents.files[name].emplace(ObjectInfo{object.child("Size").text().as_ullong()});
      info.SetEtag(object.child_value("ETag"));
    }
    for (const pugi::xml_node& common : page.children("CommonPrefixes")) {
      const std::string name = name_in(common, "Prefix");
      if (name.size() > 1) contents.folders.insert(name.substr(0, name.size() - 1));
    }
    if (!is_truncated) return contents;
  }
}

// The links of a folder's index page that lead directly into it.
absl::StatusOr<Contents> ListIndexPage(RemoteStore& store, const Url& folder) {
  const absl::StatusOr<HttpResponse> page = store.Send(folder, {.url = folder, .body_limit = kLargestPage}, CheckWhole);
  if (absl::IsNotFound(page.status())) return Contents();
  if (!page.ok()) {
    if (!absl::IsPermissionDenied(page.status())) return page.status();
    return absl::PermissionDeniedError(absl::StrCat(page.status().message(),
                                                    "; if the server lists no folders, name the ",
                                                    "files with a range such as {000..127}, or in 'files_from'"));
  }
  Contents contents;
  const std::string html = absl::StrReplaceAll(page->body, {{"HREF=", "href="}});
  for (const absl::string_view rest : absl::StrSplit(html, "href=")) {
    if (rest.empty() || (rest[0] != '"' && rest[0] != '\'')) continue;
    const std::string link = absl::StrReplaceAll(rest.substr(1, rest.find(rest[0], 1) - 1),
                                                 {{"&amp;", "&"}, {"&#39;", "'"}, {"&#x27;", "'"}, {"&#43;", "+"}});
    const absl::StatusOr<Url> url = ResolveLink(folder, link);
    if (!url.ok() || !url->query.empty() || !url->name().starts_with(folder.name())) continue;
    const std::string name = url->path.substr(folder.path.size());
    const size_t slash = name.find('/');
    if (!name.empty() && slash == std::string::npos) contents.files[name];
    if (name.size() > 1 && slash == name.size() - 1) contents.folders.insert(name.substr(0, slash));
  }
  return contents;
}

bool Matches(const std::string& part, const std::string& name) { return part == name || MatchesWildcard(part, name); }

bool MatchesPath(Parts pattern, Parts path) {
  if (pattern.empty()) return path.empty();
  if (path.empty()) return pattern[0] == "**" && MatchesPath(pattern.subspan(1), path);
  if (pattern[0] != "**") return Matches(pattern[0], path[0]) && MatchesPath(pattern.subspan(1), path.subspan(1));
  return MatchesPath(pattern.subspan(1), path) || (Matches("*", path[0]) && MatchesPath(pattern, path.subspan(1)));
}

// It treats patterns as ListFiles does.
class Walker {
 public:
  Walker(RemoteStore& store, const Url& pattern, const FolderRule& rule)
      : store_(store), pattern_(pattern), rule_(rule) {}

  // `folder` is a path that ends in '/'.
  absl::Status Walk(const std::string& folder, Parts parts, size_t depth = 0) {
    if (depth > kDeepest) return TooDeep(folder);
    if (parts.size() > 1 && !HasWildcard(parts[0])) return Walk(folder + parts[0] + "/", parts.subspan(1), depth);
    const bool any_depth = !parts.empty() && parts[0] == "**";
    const std::string start = parts.empty() ? "" : parts[0].substr(0, parts[0].find_first_of("*?[\\"));
    SF_ASSIGN_OR_RETURN(Contents contents, pattern_.is_s3() ? ListBucket(store_, At(folder), start, any_depth)
                                                            : ListIndexPage(store_, At(folder)));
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

  // Adds the files of those of `names`, which are the folders in `folder` + `inner`, that the rule takes for parts.
  absl::Status AddParts(const std::string& folder, const std::string& inner, const std::set<std::string>& names,
                        std::map<std::string, std::optional<ObjectInfo>>& files, size_t depth) {
    for (const std::string& name : names) {
      if (!rule_.IsPart(name)) continue;
      const std::string part = absl::StrCat(inner, name, "/");
      if (depth > kDeepest) return TooDeep(folder + part);
      const Url url = At(folder + part);
      SF_ASSIGN_OR_RETURN(const Contents contents,
                          url.is_s3() ? ListBucket(store_, url, "", true) : ListIndexPage(store_, url));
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

  RemoteStore& store_;
  const Url& pattern_;
  const FolderRule& rule_;
};

}  // namespace

absl::StatusOr<std::vector<RemoteEntry>> ListRemote(RemoteStore& store, const Url& pattern, const FolderRule& rule) {
  // In HTTP a wildcard that was typed in its encoded form, or comes before a query, stands for itself.
  const bool is_glob = HasWildcard(pattern.path) && pattern.query.empty() &&
                       (pattern.is_s3() || absl::StrContains(pattern.sent_path, '*'));
  absl::Status as_file;
  if (!is_glob && !pattern.path.ends_with('/')) {
    if (!pattern.is_s3() || rule.IsDataFile(pattern.path)) return std::vector<RemoteEntry>{{pattern}};
    const absl::StatusOr<ObjectInfo> info = RemoteObject::Stat(store, pattern);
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
                  pattern.is_s3() ? "" : ", or if the server lists no folders name the files in 'files_from'");
}

}  // namespace shardfeed::server
