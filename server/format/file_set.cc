#include "server/format/file_set.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/data_folder_rule.h"
#include "server/format/detection.h"
#include "server/format/formats.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

constexpr int kMostLinks = 16;

bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsResourceExhausted(status) || absl::IsPermissionDenied(status) ||
         absl::IsDeadlineExceeded(status);
}

}  // namespace

std::string IndexProgress::ToString() const {
  if (files_done + items == 0 && *listed > 0) {
    return absl::StrCat("no file yet, with ", CountOf(*listed, "name"), " listed");
  }
  return absl::StrCat(FormatCount(files_done), " of ", CountOf(files, "file"), ", ", FormatCount(items),
                      " objects and chunks");
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSet::OpenSource(const FileRequest& request) {
  const auto& [name, options] = request;
  if (system_.IsFolder(name)) return system_.OpenFolder(name, store_.cache(), wanted_listings_);
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> keys,
                      system_.OpenKeyStore(name, DataFolderRule(*options).NamesKeyStore(name)));
  if (keys != nullptr) return keys;
  const std::optional<std::string> folder = ExpectedFormat(name, *options).FolderNamedBy(name, *options);
  const bool expands_itself = ExpectedFormat(name, folder ? FormatOptions() : *options).traits().may_be_compressed;
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> file,
                      expands_itself ? system_.OpenAsStored(name) : system_.Open(name));
  return folder ? system_.OpenFolderOf(std::move(file), *folder, store_.cache(), wanted_listings_) : file;
}

absl::StatusOr<std::shared_ptr<const Shard>> FileSet::Open(const FileRequest& request, std::atomic<uint64_t>* items,
                                                           const Screening* screening) {
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> source, OpenSource(request));
  if (screening != nullptr) SF_RETURN_IF_ERROR(screening->check(*source));
  return store_.Open(std::move(source), *request.options, items);
}

const Shard* FileSet::Adopt(const std::shared_ptr<const Shard>& file) {
  const std::string& name = file->name();
  link_targets_.AllowBeside(name, file->points_outside());
  // Links lead to files by their names, but a table may be read in several ways.
  const std::string key = file->format().traits().is_table ? absl::StrCat(name, "\n", file->identity()) : name;
  return files_.try_emplace(key, file).first->second.get();
}

absl::StatusOr<const Shard*> FileSet::Add(const FileRequest& request) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const Shard> file, Open(request));
  return Adopt(file);
}

absl::StatusOr<std::vector<const Shard*>> FileSet::AddAll(const std::vector<FileRequest>& requests, ThreadPool& threads,
                                                          IndexProgress& progress, Screening* screening) {
  constexpr size_t kRemoteFilesAtOnce = 32;
  progress.files = requests.size();
  const auto remote = static_cast<size_t>(
      std::count_if(requests.begin(), requests.end(), [](const FileRequest& request) { return IsUrl(request.name); }));
  ThreadPool waiters(std::min(remote, kRemoteFilesAtOnce - 1));
  std::vector<std::shared_ptr<const Shard>> opened(requests.size());
  if (screening != nullptr) screening->faults.assign(requests.size(), absl::OkStatus());
  SF_RETURN_IF_ERROR((remote > 0 ? waiters : threads).ForEach(requests.size(), [&](size_t i) {
    const absl::StatusOr<std::shared_ptr<const Shard>> file = Open(requests[i], &progress.items, screening);
    if (!file.ok() && (screening == nullptr || MayPass(file.status()))) return file.status();
    file.ok() ? void(opened[i] = *file) : void(screening->faults[i] = file.status());
    ++progress.files_done;
    return absl::OkStatus();
  }));
  std::vector<const Shard*> files;
  files.reserve(opened.size());
  for (const std::shared_ptr<const Shard>& file : opened) files.push_back(file == nullptr ? nullptr : Adopt(file));
  return files;
}

bool FileSet::IsUnchanged() const {
  const auto now = std::chrono::steady_clock::now();
  return std::ranges::all_of(files_,
                             [now](const auto& each) { return each.second->source()->CheckUnchanged(now).ok(); }) &&
         std::ranges::all_of(raw_files_, [now](const auto& each) { return each.second->CheckUnchanged(now).ok(); });
}

uint64_t FileSet::Version() const {
  StableHash hash;
  for (const auto& [name, file] : files_) hash.AddText(name).AddNumber(file->identity());
  for (const auto& [name, source] : raw_files_) hash.AddText(name).AddText(source->version());
  return hash.value();
}

absl::Status FileSet::AllowFolder(const std::string& folder, const std::filesystem::path& base) {
  SF_ASSIGN_OR_RETURN(const std::string name, IsUrl(folder) ? system_.NameOf(folder, base) : (base / folder).string());
  link_targets_.Allow(name);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Found>> FileSet::Find(Node from, absl::string_view path) {
  Trail trail;
  return Find(from, path, trail);
}

absl::StatusOr<Node> FileSet::Follow(Node group, const Entry& child) {
  Trail trail;
  return Follow(group, child, trail);
}

absl::StatusOr<std::optional<Found>> FileSet::Find(Node from, absl::string_view path, Trail& trail) {
  if (absl::StartsWith(path, "/")) from = Node::Root(*from.file);
  if (from.group != nullptr && from.file->format().traits().is_table) {
    std::optional<Found> column = from.file->FindColumn(path);
    if (column || path.find_first_not_of("./") != absl::string_view::npos) return column;
  }

  while (!path.empty()) {
    const absl::string_view name = path.substr(0, path.find('/'));
    if (!name.empty() && name != ".") {
      if (from.group == nullptr) return Found{from, std::string(path)};
      const Entry* child = FindEntry(from.children(), name);
      if (child == nullptr) return std::nullopt;
      SF_ASSIGN_OR_RETURN(from, Follow(from, *child, trail));
    }
    path.remove_prefix(std::min(path.size(), name.size() + 1));
  }
  return Found{from, ""};
}

absl::StatusOr<Node> FileSet::Follow(Node group, const Entry& child, Trail& trail) {
  const Tree& tree = group.file->tree();
  if (child.kind == Entry::Kind::kGroup) return Node{group.file, &tree.groups[child.target], nullptr};
  if (child.kind == Entry::Kind::kArray) return group.file->NodeOf(child.target);
  const Link& link = tree.links[child.target];
  if (++trail.links > kMostLinks) return FailedPrecondition("its links go round in a circle; leave it out");
  if (!link.file.empty()) {
    SF_ASSIGN_OR_RETURN(group, OpenRoot(*group.file, link.file, trail));
  }
  SF_ASSIGN_OR_RETURN(const std::optional<Found> found, Find(group, link.path, trail));
  if (found && found->rest.empty()) return found->node;
  return NotFound("it links to ", Quoted(link.path), link.file.empty() ? "" : " in ", Printable(link.file),
                  ", which does not exist; mend the link or leave it out");
}

absl::StatusOr<Node> FileSet::OpenRoot(const Shard& from, const std::string& stored_name, Trail& trail) {
  SF_ASSIGN_OR_RETURN(const std::string path, link_targets_.Locate(from.name(), stored_name));
  auto open = files_.find(path);
  if (open == files_.end()) {
    const FormatOptions alike{.format = IdOf(from.format())};
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const Shard> file, Open({path, &alike}));
    open = files_.emplace(path, std::move(file)).first;
  }
  trail.files.push_back(open->second.get());
  return Node::Root(*open->second);
}

absl::StatusOr<std::shared_ptr<const ByteSource>> FileSet::OpenBytes(const Shard& from,
                                                                     const std::string& stored_name) {
  SF_ASSIGN_OR_RETURN(const std::string path, link_targets_.Locate(from.name(), stored_name));
  if (!raw_files_.contains(path)) {
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> source, system_.Open(path));
    raw_files_[path] = std::move(source);
  }
  return raw_files_[path];
}

absl::StatusOr<Column> FileSet::Readable(Node node) {
  if (!node.type().problem.empty()) return FailedPrecondition(Printable(node.type().problem));
  auto known = others_.find(node.array);
  if (known == others_.end()) {
    SF_ASSIGN_OR_RETURN(std::unique_ptr<OtherFiles> others, node.file->FindOtherFiles(*node.array, *this));
    if (others == nullptr) return Column{node.file, node.array};
    StableHash hash;
    for (const auto& [name, other] : others->by_name) {
      hash.AddText(other.source->name()).AddText(other.source->version());
    }
    others->identity = hash.value();
    known = others_.emplace(node.array, std::move(others)).first;
  }
  return Column{node.file, node.array, nullptr, known->second.get()};
}

}  // namespace shardfeed::server
