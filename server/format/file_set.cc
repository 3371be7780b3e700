#include "server/format/file_set.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/listing.h"

namespace shardfeed::server {
namespace {

// libhdf5's own limit on links.
constexpr int kMostHops = 16;

// A column's name may hold any letter, nested keys may be joined by dots, and a member needs no array before it.
std::optional<Found> FindColumnByName(Node root, absl::string_view path) {
  const FileIndex& index = root.file->index;
  const auto array_at = [&](uint32_t number) { return Node{root.file, nullptr, &index.arrays[number]}; };
  if (!IsText(index.format)) {
    const std::vector<Member>& members = array_at(0).encoding().members;
    const auto is_named = [path](const Member& member) { return !path.empty() && member.name == path; };
    return std::any_of(members.begin(), members.end(), is_named) ? std::optional(Found{array_at(0), std::string(path)})
                                                                 : std::nullopt;
  }
  const Entry* entry = FindEntry(root.children(), path);
  if (entry == nullptr) entry = FindEntry(root.children(), absl::StripPrefix(path, "/"));
  if (entry == nullptr && index.format == Format::kJsonl) {
    entry = FindEntry(root.children(), absl::StrReplaceAll(path, {{".", "/"}}));
  }
  return entry == nullptr ? std::nullopt : std::optional(Found{array_at(entry->target), ""});
}

}  // namespace

std::string IndexProgress::ToString() const {
  return absl::StrCat(FormatCount(files_done), " of ", CountOf(files, "file"), ", ", FormatCount(items),
                      " objects and chunks");
}

std::span<const Entry> Node::children() const {
  return (group == nullptr ? Slice() : group->children).of(file->index.entries);
}

std::span<const Entry> Node::attributes() const {
  return (group == nullptr ? array->attributes : group->attributes).of(file->index.entries);
}

std::optional<Node> Node::Attribute(absl::string_view name) const {
  const Entry* entry = FindEntry(attributes(), name);
  if (entry == nullptr) entry = FindEntry(attributes(), kUnlistedAttributes);
  if (entry == nullptr || entry->kind != Entry::Kind::kArray) return std::nullopt;
  return Node{file, nullptr, &file->index.arrays[entry->target]};
}

absl::StatusOr<std::shared_ptr<const IndexedFile>> FileSet::Open(const FileRequest& request,
                                                                 std::atomic<uint64_t>* items) {
  SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> source, system_.Open(request.name));
  return store_.Open(std::move(source), *request.options, items);
}

const IndexedFile* FileSet::Adopt(const std::shared_ptr<const IndexedFile>& file) {
  const std::string& name = file->source->name();
  link_targets_.AllowBeside(name, !file->index.outside.empty());
  // Links lead to HDF5 files by their names. Any other may be read in several ways.
  const std::string key = file->index.format == Format::kHdf5 ? name : absl::StrCat(name, "\n", file->identity);
  return files_.try_emplace(key, file).first->second.get();
}

absl::StatusOr<const IndexedFile*> FileSet::Add(const FileRequest& request) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const IndexedFile> file, Open(request));
  return Adopt(file);
}

absl::StatusOr<std::vector<const IndexedFile*>> FileSet::AddAll(const std::vector<FileRequest>& requests,
                                                                ThreadPool& threads, IndexProgress& progress) {
  constexpr size_t kRemoteFilesAtOnce = 32;
  progress.files = requests.size();
  const auto remote = static_cast<size_t>(
      std::count_if(requests.begin(), requests.end(), [](const FileRequest& request) { return IsUrl(request.name); }));
  ThreadPool waiters(std::min(remote, kRemoteFilesAtOnce - 1));
  std::vector<std::shared_ptr<const IndexedFile>> opened(requests.size());
  SF_RETURN_IF_ERROR((remote > 0 ? waiters : threads).ForEach(requests.size(), [&](size_t i) {
    SF_ASSIGN_OR_RETURN(opened[i], Open(requests[i], &progress.items));
    ++progress.files_done;
    return absl::OkStatus();
  }));
  std::vector<const IndexedFile*> files;
  files.reserve(opened.size());
  for (const std::shared_ptr<const IndexedFile>& file : opened) files.push_back(Adopt(file));
  return files;
}

uint64_t FileSet::Version() const {
  StableHash hash;
  for (const auto& [name, file] : files_) hash.AddText(name).AddNumber(file->identity);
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
  if (from.group != nullptr && from.file->index.format != Format::kHdf5) {
    std::optional<Found> column = FindColumnByName(from, path);
    if (column || (IsText(from.file->index.format) && path.find_first_not_of("./") != absl::string_view::npos)) {
      return column;
    }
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
  const FileIndex& index = group.file->index;
  if (child.kind == Entry::Kind::kGroup) return Node{group.file, &index.groups[child.target], nullptr};
  if (child.kind == Entry::Kind::kArray) return Node{group.file, nullptr, &index.arrays[child.target]};
  const Outside& link = index.outside[child.target];
  if (++trail.links > kMostHops) return FailedPrecondition("its links go round in a circle; leave it out");
  if (!link.file.empty()) {
    SF_ASSIGN_OR_RETURN(group, OpenRoot(*group.file, link.file, trail));
  }
  SF_ASSIGN_OR_RETURN(const std::optional<Found> found, Find(group, link.path, trail));
  if (found && found->rest.empty()) return found->node;
  return NotFound("it links to ", Quoted(link.path), link.file.empty() ? "" : " in ", Printable(link.file),
                  ", which does not exist; mend the link or leave it out");
}

absl::StatusOr<Node> FileSet::OpenRoot(const IndexedFile& from, const std::string& stored_name, Trail& trail) {
  SF_ASSIGN_OR_RETURN(const std::string path, link_targets_.Locate(from.source->name(), stored_name));
  auto open = files_.find(path);
  if (open == files_.end()) {
    const FormatOptions hdf5{.format = Format::kHdf5};
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const IndexedFile> file, Open({path, &hdf5}));
    open = files_.emplace(path, std::move(file)).first;
  }
  if (trail.files != nullptr) {
    trail.files->by_name.try_emplace(ResolveFolders(HelperPath(path)), OtherFile{open->second->source, false});
  }
  return Node::Root(*open->second);
}

absl::StatusOr<ArrayRef> FileSet::Readable(Node node) {
  const Encoding& encoding = node.encoding();
  if (!encoding.problem.empty()) return FailedPrecondition(Printable(encoding.problem));
  const bool points_outside = encoding.storage == Storage::kExternal || encoding.storage == Storage::kHelper;
  if (!points_outside || node.array->parts.count == 0) return ArrayRef{node.file, node.array};
  auto known = others_.find(node.array);
  if (known == others_.end()) {
    OtherFiles others;
    std::set<const Array*> seen;
    if (encoding.storage == Storage::kHelper) {
      SF_RETURN_IF_ERROR(AddSources(node, 0, others, seen));
    } else {
      for (const Outside& range : node.array->parts.of(node.file->index.outside)) {
        SF_RETURN_IF_ERROR(AddExternalFile(node, range, others));
      }
    }
    StableHash hash;
    for (const auto& [name, other] : others.by_name) {
      hash.AddText(other.source->name()).AddText(other.source->version());
    }
    others.identity = hash.value();
    known = others_.emplace(node.array, std::move(others)).first;
  }
  return ArrayRef{node.file, node.array, &known->second};
}

absl::Status FileSet::AddSources(Node node, int depth, OtherFiles& others, std::set<const Array*>& seen) {
  if (depth > kMostHops) return FailedPrecondition("its sources go round in a circle; leave it out");
  if (seen.contains(node.array)) return absl::OkStatus();
  for (const Outside& source : node.array->parts.of(node.file->index.outside)) {
    absl::Status status = AddSource(node, source, depth, others, seen);
    if (status.ok()) continue;
    if (depth > 0) return status;
    return About(
        absl::StrCat("its source ", Quoted(source.path), source.file.empty() ? "" : " in ", Printable(source.file)),
        status);
  }
  seen.insert(node.array);
  return absl::OkStatus();
}

absl::Status FileSet::AddSource(Node node, const Outside& source, int depth, OtherFiles& others,
                                std::set<const Array*>& seen) {
  Trail trail{.files = &others};
  Node root = Node::Root(*node.file);
  if (!source.file.empty()) {
    SF_ASSIGN_OR_RETURN(root, OpenRoot(*node.file, source.file, trail));
  }
  SF_ASSIGN_OR_RETURN(const std::optional<Found> found, Find(root, source.path, trail));
  if (!found || found->node.array == nullptr || !found->rest.empty()) {
    return NotFound("there is no such array; put it back, or leave this out");
  }
  const Encoding& encoding = found->node.encoding();
  if (!encoding.problem.empty()) return FailedPrecondition(Printable(encoding.problem));
  // libhdf5 would read on past its end, into zeros or another array.
  const Shape& shape = found->node.array->shape;
  const Shape& least = source.least_shape;
  if (least.empty() ? source.size != 0 && source.size != SaturatingProduct(shape)
                    : !std::equal(least.begin(), least.end(), shape.begin(), shape.end(), std::less_equal())) {
    return FailedPrecondition("it has shape ", FormatShape(shape), " but is mapped as having ",
                              least.empty() ? CountOf(source.size, "element") : FormatShape(least),
                              "; restore it, or map it anew");
  }
  if (encoding.storage == Storage::kExternal) {  // libhdf5 would open its files behind the daemon's back.
    return Unimplemented("it is in external storage, which is not served through a virtual dataset; serve it directly");
  }
  const std::shared_ptr<const ByteSource>& holder = found->node.file->source;
  others.by_name[ResolveFolders(HelperPath(holder->name()))] = {holder, true};
  return encoding.storage == Storage::kHelper ? AddSources(found->node, depth + 1, others, seen) : absl::OkStatus();
}

absl::Status FileSet::AddExternalFile(Node node, const Outside& range, OtherFiles& others) {
  SF_ASSIGN_OR_RETURN(const std::string path, link_targets_.Locate(node.file->source->name(), range.file));
  std::shared_ptr<const ByteSource>& source = raw_files_[path];
  if (source == nullptr) {
    SF_ASSIGN_OR_RETURN(source, system_.Open(path));
  }
  if (SaturatingAdd(range.offset, range.size) > source->size()) {
    return DataLoss("its external file ", Printable(path), " is truncated; restore that file from a good copy");
  }
  others.by_name[range.file] = {source};
  return absl::OkStatus();
}

}  // namespace shardfeed::server
