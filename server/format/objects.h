// The groups or arrays that a dataset's fields are looked up in.
#ifndef SHARDFEED_SERVER_FORMAT_OBJECTS_H_
#define SHARDFEED_SERVER_FORMAT_OBJECTS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

struct Object {
  const Shard* file;  // The one that the dataset lists, though a link may have led to another.
  std::string path;   // Empty for the root.
  Node node;
  uint64_t trajectory = 0;  // Where each index of its arrays' first dimension is an object.
};

// What matches `pattern` in each file in turn, in natural order. `**` stands for any depth of groups, and follows no
// link. A file with no match is an error, unless it or the group searched is empty.
absl::StatusOr<std::vector<Object>> MatchObjects(FileSet& set, std::span<const Shard* const> files,
                                                 absl::string_view pattern);

// `others` in the order of the `objects` of the same paths.
absl::StatusOr<std::vector<Object>> JoinObjects(const std::vector<Object>& objects, std::vector<Object> others);

// The paths of the arrays in a group, and with `recurse` below it, in natural order. A compound array gives one for
// each member. Links that lead nowhere are listed, so that asking for them names the fault.
struct ArrayPath {
  std::string path;
  std::optional<Node> node;
};
std::vector<ArrayPath> ListArrays(FileSet& set, Node group, bool recurse);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_OBJECTS_H_
