#include "server/format/hdf5/other_files.h"

#include <algorithm>
#include <set>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/listing.h"

namespace shardfeed::server::hdf5 {
namespace {

constexpr int kMostHops = 16;  // libhdf5's own limit.

ArrayRef RefOf(Node node) { return Column{node.file, node.array}; }

std::span<const Outside> OutsideOf(Node node) {
  return RefOf(node).placement().parts.of(RefOf(node).shard().index().outside);
}

class SourceFinder {
 public:
  SourceFinder(FileSet& set, OtherFiles& others) : set_(set), others_(others) {}

  absl::Status AddSources(Node node, int depth) {
    if (depth > kMostHops) return FailedPrecondition("its sources go round in a circle; leave it out");
    if (seen_.contains(node.array)) return absl::OkStatus();
    for (const Outside& source : OutsideOf(node)) {
      absl::Status status = AddSource(node, source, depth);
      if (status.ok()) continue;
      if (depth > 0) return status;
      return About(
          absl::StrCat("its source ", Quoted(source.path), source.file.empty() ? "" : " in ", Printable(source.file)),
          status);
    }
    seen_.insert(node.array);
    return absl::OkStatus();
  }

 private:
  static std::string NameOf(const Shard& file) { return ResolveFolders(HelperPath(file.name())); }

  absl::Status AddSource(Node node, const Outside& source, int depth) {
    FileSet::Trail trail;
    Node root = Node::Root(*node.file);
    if (!source.file.empty()) {
      SF_ASSIGN_OR_RETURN(root, set_.OpenRoot(*node.file, source.file, trail));
    }
    SF_ASSIGN_OR_RETURN(const std::optional<Found> found, set_.Find(root, source.path, trail));
    for (const Shard* file : trail.files) others_.by_name.try_emplace(NameOf(*file), OtherFile{file->source(), false});
    if (!found || found->node.array == nullptr || !found->rest.empty()) {
      return NotFound("there is no such array; put it back, or leave this out");
    }
    const Encoding& encoding = RefOf(found->node).encoding();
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
      return Unimplemented(
          "it is in external storage, which is not served through a virtual dataset; serve it directly");
    }

    others_.by_name[NameOf(*found->node.file)] = {found->node.file->source(), true};
    return encoding.storage == Storage::kHelper ? AddSources(found->node, depth + 1) : absl::OkStatus();
  }

  FileSet& set_;
  OtherFiles& others_;
  std::set<const Array*> seen_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<OtherFiles>> FindSources(Node array, FileSet& set) {
  const Storage storage = RefOf(array).encoding().storage;
  if ((storage != Storage::kExternal && storage != Storage::kHelper) || OutsideOf(array).empty()) return nullptr;
  auto others = std::make_unique<OtherFiles>();
  if (storage == Storage::kHelper) {
    SF_RETURN_IF_ERROR(SourceFinder(set, *others).AddSources(array, 0));
    return others;
  }
  for (const Outside& range : OutsideOf(array)) {
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source, set.OpenBytes(*array.file, range.file));
    if (SaturatingAdd(range.offset, range.size) > source->size()) {
      return DataLoss("its external file ", Printable(source->name()),
                      " is truncated; restore that file from a good copy");
    }
    others->by_name[range.file] = {source};
  }
  return others;
}

}  // namespace shardfeed::server::hdf5
