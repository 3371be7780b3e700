#include "server/storage/file_system.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/storage/braces.h"
#include "server/storage/decoding.h"
#include "server/storage/folder_source.h"
#include "server/storage/local_file.h"
#include "server/storage/local_tree.h"
#include "server/storage/remote/content_encoding.h"
#include "server/storage/remote/remote_file.h"
#include "server/storage/remote/remote_keys.h"
#include "server/storage/remote/remote_tree.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestManifest = 1 << 30;

// It is not shown, since it may hold a login or a signature.
absl::Status CheckNoStrayUrl(const std::string& text) {
  if (IsUrl(text) || !absl::StrContains(text, "://")) return absl::OkStatus();
  return InvalidArgument(
      "a file's name holds a URL after something else, such as a quote or a space; give the URL alone");
}

std::shared_ptr<const ByteSource> FirstOpened(std::weak_ptr<const ByteSource>& known,
                                              std::shared_ptr<const ByteSource> own) {
  if (std::shared_ptr<const ByteSource> earlier = known.lock()) return earlier;
  known = own;
  return own;
}

absl::StatusOr<std::string> ReadManifest(const ByteSource& source) {
  std::string text;
  SF_RETURN_IF_ERROR(ReadAsUtf8(source, TextEncoding::kUnicode, [&](uint64_t, absl::string_view bytes) {
    text.append(bytes.data(), bytes.size());
    if (text.size() <= kLargestManifest && !absl::StrContains(bytes, '\0')) return absl::OkStatus();
    return InvalidArgument(Printable(source.name()), ": it is not a list of files; put data under 'files'");
  }));
  return text;
}

}  // namespace

FileSystem::FileSystem(FileResources& resources, const RemoteSettings& settings)
    : resources_(resources), store_(std::make_shared<StoreClient>(settings, resources.network)) {}

absl::StatusOr<Url> FileSystem::Trusted(const std::string& text) {
  SF_ASSIGN_OR_RETURN(Url url, ParseUrl(text));
  SF_RETURN_IF_ERROR(store_->Trust(url));
  std::lock_guard lock(mutex_);
  if (!url.login.empty()) logins_[url.origin()] = url.login;
  return url;
}

absl::Status FileSystem::Expect(const FilePatterns& patterns) {
  for (const auto* texts : {&patterns.files, &patterns.files_from}) {
    for (const std::string& text : *texts) {
      if (const absl::StatusOr<Url> url = ParseUrl(text); url.ok()) SF_RETURN_IF_ERROR(store_->Trust(*url));
    }
  }
  return absl::OkStatus();
}

// URLs that differ only in their queries are numbered in the order of their mention.
std::string FileSystem::Remember(RemoteEntry entry) {
  std::lock_guard lock(mutex_);
  std::string& name = names_[absl::StrCat(entry.url.name(), "\n", entry.url.query)];
  if (!name.empty()) return name;
  name = entry.url.name();
  if (const size_t count = ++namesakes_[name]; count > 1) absl::StrAppend(&name, "?", count);
  entries_.emplace(name, std::move(entry));
  return name;
}

// A name that was not listed is one that a file links to.
absl::StatusOr<RemoteEntry> FileSystem::Recall(const std::string& name) {
  std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  SF_ASSIGN_OR_RETURN(Url origin, ParseUrl(OriginOf(name)));
  if (const auto login = logins_.find(origin.origin()); login != logins_.end()) origin.login = login->second;
  return RemoteEntry{origin.WithPath(name.substr(OriginOf(name).size()))};
}

absl::StatusOr<std::string> FileSystem::NameOf(const std::string& path_or_url, const std::filesystem::path& base) {
  SF_RETURN_IF_ERROR(CheckNoStrayUrl(path_or_url));
  if (!IsUrl(path_or_url)) return ResolveFolders(base / path_or_url);
  SF_ASSIGN_OR_RETURN(Url url, Trusted(path_or_url));
  return Remember({std::move(url)});
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSystem::OpenAsStored(const std::string& name) {
  if (!IsUrl(name)) return OpenLocalFile(name, resources_.descriptors);
  if (std::lock_guard lock(mutex_); open_.contains(name)) {
    if (std::shared_ptr<const ByteSource> source = open_[name].lock()) return source;
  }
  SF_ASSIGN_OR_RETURN(RemoteEntry entry, Recall(name));
  if (!entry.info || !entry.info->size || !entry.info->tells_versions_apart()) {
    SF_ASSIGN_OR_RETURN(entry.info, store_->StoreOf(entry.url).Stat(entry.url, nullptr));
  }
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> source, OpenRemoteFile(store_, name, entry.url, *entry.info));
  std::lock_guard lock(mutex_);
  entries_.insert_or_assign(name, std::move(entry));
  return FirstOpened(open_[name], std::move(source));
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSystem::Open(const std::string& name) {
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> source, OpenAsStored(name));
  if (!IsUrl(name)) return source;
  SF_ASSIGN_OR_RETURN(const RemoteEntry entry, Recall(name));
  SF_ASSIGN_OR_RETURN(const bool is_encoded, IsEncoded(*store_, entry.url, *entry.info, *source));
  if (!is_encoded) return source;
  SF_ASSIGN_OR_RETURN(source, OpenDecoded(resources_, source));
  std::lock_guard lock(mutex_);
  return FirstOpened(decoded_[name], std::move(source));
}

bool FileSystem::IsFolder(const std::string& name) {
  std::lock_guard lock(mutex_);
  return folders_.contains(name);
}

std::unique_ptr<FolderTree> FileSystem::TreeOf(const std::string& name, const std::optional<Url>& url) {
  return url ? RemoteTree(store_, *url, resources_) : LocalTree(name, resources_.descriptors);
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSystem::OpenFolder(const std::string& name, CacheFolder& cache,
                                                                         std::span<const uint64_t> wanted) {
  std::unique_lock lock(mutex_);
  const std::optional<Url> url = folders_.at(name);
  lock.unlock();
  const absl::Cleanup finish = [this] { store_->lister().Finish(); };
  return FolderSource::Make(name, TreeOf(name, url), cache, wanted);
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSystem::OpenFolderOf(std::shared_ptr<const ByteSource> source,
                                                                           const std::string& folder,
                                                                           CacheFolder& cache,
                                                                           std::span<const uint64_t> wanted) {
  const std::string table = source->name();
  const auto beside = [&](const std::filesystem::path& file) { return file.parent_path() / folder / ""; };
  std::optional<Url> url;
  if (IsUrl(table)) {
    SF_ASSIGN_OR_RETURN(const RemoteEntry own, Recall(table));
    url = own.url.WithPath(beside(own.url.path).lexically_normal());
  } else if (std::error_code ignored; !std::filesystem::is_directory(beside(table), ignored)) {
    return NotFound(Printable(beside(table).string()),
                    ": there is no such folder; name the one that holds the files of ", Printable(table));
  }
  const std::string name = url ? url->name() : ResolveFolders(beside(table));
  const absl::Cleanup finish = [this] { store_->lister().Finish(); };
  return FolderSource::Make(name, TreeOf(name, url), cache, wanted, std::move(source));
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSystem::OpenKeyStore(const std::string& name, bool is_named_so) {
  if (std::error_code ignored; !IsUrl(name)) {
    return std::filesystem::is_directory(name, ignored)
               ? KeyStoreSource(name, LocalKeyStore(name, resources_.descriptors), 0)
               : nullptr;
  }
  SF_ASSIGN_OR_RETURN(const RemoteEntry entry, Recall(name));
  if (!entry.is_key_store && !is_named_so) return nullptr;
  return KeyStoreSource(name, RemoteKeyStore(store_, entry.url.WithPath(entry.url.path + "/"), resources_),
                        resources_.network.prefetch_room());
}

// False if it is no folder that the rule takes whole.
bool FileSystem::AddWhole(const std::string& pattern, const std::filesystem::path& base, const FolderRule& rule,
                          std::vector<std::string>& names) {
  std::optional<Url> url;
  std::string name;
  if (IsUrl(pattern)) {
    const absl::StatusOr<Url> typed = Trusted(pattern);
    if (!typed.ok() || HasWildcard(typed->path) || rule.IsDataFile(typed->path)) return false;
    url = typed->WithPath(typed->path + (typed->path.ends_with('/') ? "" : "/"));
    name = url->name();
  } else {
    std::error_code ignored;
    if (pattern.empty() || !std::filesystem::is_directory(base / pattern, ignored)) return false;
    name = std::filesystem::canonical(base / pattern, ignored) / "";
  }
  if (!rule.takes_folders_whole() && !rule.TakesWhole(*TreeOf(name, url))) return false;
  std::lock_guard lock(mutex_);
  folders_[names.emplace_back(name)] = url;
  return true;
}

// False unless its store knows which files the pattern stands for.
absl::StatusOr<bool> FileSystem::AddDataset(const std::string& pattern, const FolderRule& rule,
                                            std::vector<std::string>& names) {
  const absl::StatusOr<Url> url = ParseUrl(pattern);
  if (!url.ok()) return false;
  SF_ASSIGN_OR_RETURN(std::vector<RemoteEntry> entries, store_->StoreOf(*url).FindDataset(*url, rule));
  if (entries.size() == 1 && entries[0].url.path.ends_with('/')) {
    const std::string folder = entries[0].url.name();
    return AddWhole(folder, "", rule, names) ? absl::StatusOr<bool>(true) : rule.NoneIn(Printable(folder));
  }
  for (RemoteEntry& entry : entries) names.push_back(Remember(std::move(entry)));
  return !entries.empty();
}

absl::Status FileSystem::AddPattern(const std::string& pattern, const std::filesystem::path& base,
                                    const FolderRule& rule, std::vector<std::string>& names) {
  SF_ASSIGN_OR_RETURN(const bool is_dataset, AddDataset(pattern, rule, names));
  if (is_dataset || (rule.takes_folders_whole() && AddWhole(pattern, base, rule, names))) return absl::OkStatus();
  std::vector<std::string> files;
  absl::Status status = AddFiles(pattern, base, rule, files);
  std::error_code ignored;
  const bool has_local_files = status.ok() && !IsUrl(pattern) && !std::filesystem::is_directory(files[0], ignored);
  const bool may_be_whole = status.ok() ? has_local_files && rule.GivesWay(files[0]) : absl::IsNotFound(status);
  if (may_be_whole && AddWhole(pattern, base, rule, names)) return absl::OkStatus();
  if (has_local_files && std::filesystem::is_directory(base / pattern, ignored)) {
    rule.WarnIfWhole(*TreeOf(base / pattern / "", std::nullopt), files);
  }
  std::ranges::move(files, std::back_inserter(names));
  return status;
}

absl::Status FileSystem::AddFiles(const std::string& pattern, const std::filesystem::path& base, const FolderRule& rule,
                                  std::vector<std::string>& names) {
  SF_RETURN_IF_ERROR(CheckNoStrayUrl(pattern));
  std::error_code ignored;
  std::vector<std::string> expanded = {pattern};
  if (IsUrl(pattern) || !std::filesystem::exists(base / pattern, ignored)) {
    SF_ASSIGN_OR_RETURN(expanded, ExpandBraces(pattern));
  }
  for (const std::string& each : expanded) {
    if (IsUrl(each)) {
      SF_ASSIGN_OR_RETURN(const Url url, Trusted(each));
      SF_ASSIGN_OR_RETURN(std::vector<RemoteEntry> entries, ListRemote(*store_, url, rule));
      for (RemoteEntry& entry : entries) names.push_back(Remember(std::move(entry)));
      continue;
    }
    absl::StatusOr<std::vector<std::string>> files = ListFiles(each, base, rule);
    if (!files.ok() && expanded.size() > 1) {  // The braces may be part of a folder's name.
      if (absl::StatusOr<std::vector<std::string>> literal = ListFiles(pattern, base, rule); literal.ok()) {
        names.insert(names.end(), literal->begin(), literal->end());
        return absl::OkStatus();
      }
    }
    SF_RETURN_IF_ERROR(files.status());
    names.insert(names.end(), files->begin(), files->end());
  }
  return absl::OkStatus();
}

// A remote manifest can name neither a local file nor another host that the dataset's token would go to.
absl::Status FileSystem::AddManifest(const std::string& manifest, std::vector<std::string>& names) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source, OpenAsStored(manifest));
  SF_ASSIGN_OR_RETURN(const std::string text, ReadManifest(*source));
  const size_t before = names.size();
  size_t number = 0;
  const auto add = [&](const std::string& line) {
    SF_RETURN_IF_ERROR(CheckNoStrayUrl(line));
    if (!IsUrl(manifest)) {
      SF_ASSIGN_OR_RETURN(names.emplace_back(),
                          NameOf(ExpandHome(line), std::filesystem::path(manifest).parent_path()));
      return absl::OkStatus();
    }
    SF_ASSIGN_OR_RETURN(const RemoteEntry own, Recall(manifest));
    // But for a query, a relative line is a plain name, so that one manifest serves a copy on a disk too.
    const size_t query = std::min(line.size(), line.find('?'));
    SF_ASSIGN_OR_RETURN(Url url,
                        ResolveLink(own.url, IsUrl(line) || own.url.is_bucket()
                                                 ? line
                                                 : PercentEncode(line.substr(0, query), "/") + line.substr(query)));
    if (url.is_bucket() && (url.scheme != own.url.scheme || !store_->StoreOf(url).MayLeadTo(own.url, url))) {
      return absl::PermissionDeniedError(absl::StrCat(own.url.is_bucket() ? "this manifest" : "a manifest from HTTP",
                                                      " can't name those ", url.scheme,
                                                      ":// files; keep the manifest beside them or on a disk"));
    }
    names.push_back(Remember({std::move(url)}));
    return absl::OkStatus();
  };
  for (absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, kByteOrderMark), absl::StrContains(text, '\n') ? '\n' : '\r')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line[0] == '#') continue;
    SF_RETURN_IF_ERROR(About(absl::StrCat(Printable(manifest), ":", number), add(std::string(line))));
  }
  if (names.size() > before) return absl::OkStatus();
  return NotFound(Printable(manifest), ": it lists no file; write a path or a URL on each line");
}

absl::StatusOr<std::vector<std::string>> FileSystem::List(const FilePatterns& patterns,
                                                          const std::filesystem::path& base, const FolderRule& rule) {
  const absl::Cleanup finish = [this] { store_->lister().Finish(); };
  std::vector<std::string> names;
  for (const std::string& pattern : patterns.files) SF_RETURN_IF_ERROR(AddPattern(pattern, base, rule, names));
  for (const std::string& manifest : patterns.files_from) {
    SF_ASSIGN_OR_RETURN(const std::string name, NameOf(manifest, base));
    SF_RETURN_IF_ERROR(AddManifest(name, names));
  }
  SortNaturally(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace shardfeed::server
