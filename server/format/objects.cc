#include "server/format/objects.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/format/column_reads.h"

namespace shardfeed::server {
namespace {

// Deeper than any real file, and shallow enough for the stack.
constexpr size_t kDeepest = 200;

std::vector<const Entry*> NaturalChildren(Node group, absl::string_view pattern) {
  std::vector<const Entry*> children;
  for (const Entry& child : group.children()) {
    if (pattern.empty() || child.name == pattern || MatchesWildcard(pattern, child.name)) children.push_back(&child);
  }
  SortNaturally(children, &Entry::name);
  return children;
}

class Matcher {
 public:
  Matcher(FileSet& set, const Shard& file, std::vector<Object>& objects) : set_(set), file_(file), objects_(objects) {}

  bool met_empty_group() const { return met_empty_group_; }

  absl::Status Match(Node node, const std::string& path, std::span<const std::string> parts, size_t depth = 0) {
    if (parts.empty()) {
      objects_.push_back({&file_, path, node});
      return absl::OkStatus();
    }
    if (node.group == nullptr) {
      // What could not be opened may have been a group, whose objects would then be left out in silence.
      return node.type().members.empty() ? About(Place(file_, path), set_.Readable(node).status()) : absl::OkStatus();
    }
    met_empty_group_ |= node.children().empty();
    if (parts[0] == "**") return MatchAnyDepth(node, path, parts, depth);
    for (const Entry* child : NaturalChildren(node, parts[0])) {
      const std::string child_path = JoinPath(path, child->name);
      const absl::StatusOr<Node> target = set_.Follow(node, *child);
      if (!target.ok()) return About(Place(file_, child_path), target.status());
      SF_RETURN_IF_ERROR(Match(*target, child_path, parts.subspan(1), depth + 1));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status MatchAnyDepth(Node group, const std::string& path, std::span<const std::string> parts, size_t depth) {
    if (!searched_.emplace(group.group, parts.size()).second) return absl::OkStatus();
    if (depth > kDeepest) return FailedPrecondition(Place(file_, path), ": groups nest too deep; narrow 'objects'");
    if (parts.size() > 1) SF_RETURN_IF_ERROR(Match(group, path, parts.subspan(1), depth));
    for (const Entry* child : NaturalChildren(group, "*")) {
      if (child->kind == Entry::Kind::kLink) continue;
      const bool ends_here = parts.size() == 1 && child->kind == Entry::Kind::kArray;
      SF_RETURN_IF_ERROR(
          Match(*set_.Follow(group, *child), JoinPath(path, child->name), parts.subspan(ends_here ? 1 : 0), depth + 1));
    }
    return absl::OkStatus();
  }

  FileSet& set_;
  const Shard& file_;
  std::vector<Object>& objects_;
  std::set<std::pair<const Group*, size_t>> searched_;
  bool met_empty_group_ = false;
};

void AddArrays(FileSet& set, Node group, const std::string& prefix, size_t depth_left, std::set<const Group*>& seen,
               std::vector<ArrayPath>& arrays) {
  if (!seen.insert(group.group).second) return;
  for (const Entry* child : NaturalChildren(group, "")) {
    const std::string path = JoinPath(prefix, child->name);
    const absl::StatusOr<Node> node = set.Follow(group, *child);
    if (!node.ok()) {
      arrays.push_back({path, std::nullopt});
    } else if (node->group != nullptr) {
      if (depth_left > 0) AddArrays(set, *node, path, depth_left - 1, seen, arrays);
    } else if (node->type().members.empty()) {
      arrays.push_back({path, *node});
    } else {
      for (const Member& member : node->type().members) arrays.push_back({JoinPath(path, member.name), *node});
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<Object>> MatchObjects(FileSet& set, std::span<const Shard* const> files,
                                                 absl::string_view pattern) {
  const std::vector<std::string> parts =
      absl::StrSplit(pattern, '/', [](absl::string_view part) { return !part.empty() && part != "."; });
  std::vector<Object> objects;
  for (const Shard* file : files) {
    const size_t before = objects.size();
    Matcher matcher(set, *file, objects);
    SF_RETURN_IF_ERROR(matcher.Match(Node::Root(*file), "", parts));
    if (objects.size() == before && !matcher.met_empty_group()) {
      return NotFound(Printable(file->name()), ": nothing matches objects = ", Quoted(pattern),
                      "; see what it holds with `shardfeed-server inspect`, or leave the file out");
    }
  }
  return objects;
}

absl::StatusOr<std::vector<Object>> JoinObjects(const std::vector<Object>& objects, std::vector<Object> others) {
  const auto same_path = [](const Object& a, const Object& b) { return a.path == b.path; };
  if (std::equal(objects.begin(), objects.end(), others.begin(), others.end(), same_path)) return others;
  std::unordered_map<std::string, const Object*> by_path;
  for (const Object& other : others) {
    if (const auto [first, added] = by_path.emplace(other.path, &other); !added) {
      return FailedPrecondition(Place(*other.file, other.path), ": ", Printable(first->second->file->name()),
                                " has it too, so it can't be paired by name; give every field the same objects in the ",
                                "same number of files");
    }
  }
  std::vector<Object> joined;
  for (const Object& object : objects) {
    const auto match = by_path.extract(object.path);
    if (!match) {
      return FailedPrecondition(Place(*object.file, object.path), ": the field's own files have no such object; ",
                                "give every field the same objects");
    }
    joined.push_back(*match.mapped());
  }
  if (by_path.empty()) return joined;
  const Object& extra = *by_path.begin()->second;
  return FailedPrecondition(Place(*extra.file, extra.path), ": the other fields' files have no such object; ",
                            "give every field the same objects");
}

std::vector<ArrayPath> ListArrays(FileSet& set, Node group, bool recurse) {
  std::set<const Group*> seen;
  std::vector<ArrayPath> arrays;
  AddArrays(set, group, "", recurse ? kDeepest : 0, seen, arrays);
  return arrays;
}

}  // namespace shardfeed::server
