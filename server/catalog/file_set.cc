#include "server/catalog/file_set.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/listing.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

// libhdf5's own limit on links.
constexpr int kMostHops = 16;

const Entry* FindEntry(std::span<const Entry> entries, absl::string_view name) {
  const auto found = std::partition_point(entries.begin(), entries.end(),
                                          [name](const Entry& entry) { return absl::string_view(entry.name) < name; });
  return found != entries.end() && found->name == name ? &*found : nullptr;
}

fs::path Real(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? fs::path() : real;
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

const IndexedFile* FileSet::Add(const std::shared_ptr<const IndexedFile>& file) {
  const fs::path path = file->source->name();
  if (!allowed_.contains(path.parent_path())) AllowFolder(path.parent_path());
  if (!file->index.outside.empty()) AllowFolder(Real(path).parent_path());
  return files_.try_emplace(path, file).first->second.get();
}

absl::StatusOr<std::vector<const IndexedFile*>> FileSet::AddAll(const std::vector<std::string>& paths,
                                                                ThreadPool& threads, IndexProgress& progress) {
  progress.files = paths.size();
  std::vector<std::shared_ptr<const IndexedFile>> opened(paths.size());
  SF_RETURN_IF_ERROR(threads.ForEach(paths.size(), [&](size_t i) {
    SF_ASSIGN_OR_RETURN(opened[i], store_.Open(paths[i], &progress.items));
    ++progress.files_done;
    return absl::OkStatus();
  }));
  std::vector<const IndexedFile*> files;
  files.reserve(opened.size());
  for (const std::shared_ptr<const IndexedFile>& file : opened) files.push_back(Add(file));
  return files;
}

void FileSet::AllowFolder(const fs::path& folder) {
  if (fs::path real = Real(folder); !real.empty()) allowed_.insert(std::move(real));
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

// Looks where libhdf5 does, and in its order, except that the working folder has no part in it.
absl::StatusOr<std::string> FileSet::Locate(const IndexedFile& from, const std::string& stored_name) {
  const fs::path stored = stored_name;
  const fs::path folder = fs::path(from.source->name()).parent_path();
  fs::path path = ResolveFolders(folder / stored);
  if (stored.is_absolute() && Real(path).empty()) path = ResolveFolders(folder / stored.filename());
  const fs::path real = Real(path);
  if (real.empty()) {
    return NotFound("it needs ", Printable(ResolveFolders(folder / stored)),
                    ", which is missing; put that file back, or leave this out");
  }
  for (fs::path above = real; above.has_relative_path();) {
    above = above.parent_path();
    if (allowed_.contains(above)) return path.string();
  }
  return absl::PermissionDeniedError(absl::StrCat("it leads to ", Printable(real.string()),
                                                  ", outside the dataset's folders; if that is intended, add ",
                                                  Quoted(real.parent_path().string()), " to allow_folders"));
}

absl::StatusOr<Node> FileSet::OpenRoot(const IndexedFile& from, const std::string& stored_name, Trail& trail) {
  SF_ASSIGN_OR_RETURN(const std::string path, Locate(from, stored_name));
  auto open = files_.find(path);
  if (open == files_.end()) {
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const IndexedFile> file, store_.Open(path));
    open = files_.emplace(path, std::move(file)).first;
  }
  if (trail.files != nullptr) trail.files->by_name.try_emplace(path, OtherFile{open->second->source, false});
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
  const std::shared_ptr<const Source>& holder = found->node.file->source;
  others.by_name[ResolveFolders(holder->name())] = {holder, true};
  return encoding.storage == Storage::kHelper ? AddSources(found->node, depth + 1, others, seen) : absl::OkStatus();
}

absl::Status FileSet::AddExternalFile(Node node, const Outside& range, OtherFiles& others) {
  SF_ASSIGN_OR_RETURN(const std::string path, Locate(*node.file, range.file));
  std::shared_ptr<const Source>& source = raw_files_[path];
  if (source == nullptr) {
    SF_ASSIGN_OR_RETURN(source, store_.OpenRaw(path));
  }
  if (SaturatingAdd(range.offset, range.size) > source->size()) {
    return DataLoss("its external file ", Printable(path), " is truncated; restore that file from a good copy");
  }
  others.by_name[range.file] = {source};
  return absl::OkStatus();
}

}  // namespace shardfeed::server
