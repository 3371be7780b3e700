#include "server/format/column.h"

#include <deque>
#include <vector>

#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/format/shard.h"

namespace shardfeed::server {
namespace {

std::string PathOf(const Tree& tree, const Array& array) {
  std::vector<bool> seen(tree.groups.size());
  std::deque<std::pair<uint32_t, std::string>> groups = {{0, ""}};
  const auto is_it = [&](const Entry& entry) {
    return entry.kind == Entry::Kind::kArray && &tree.arrays[entry.target] == &array;
  };
  for (; !groups.empty(); groups.pop_front()) {
    const auto& [number, prefix] = groups.front();
    for (const Entry& attribute : tree.groups[number].attributes.of(tree.entries)) {
      if (is_it(attribute)) return absl::StrCat(prefix, "@", attribute.name);
    }
    for (const Entry& entry : tree.groups[number].children.of(tree.entries)) {
      if (is_it(entry)) return prefix + entry.name;
      if (entry.kind == Entry::Kind::kArray) {
        for (const Entry& attribute : tree.arrays[entry.target].attributes.of(tree.entries)) {
          if (is_it(attribute)) return absl::StrCat(prefix, entry.name, "@", attribute.name);
        }
      } else if (entry.kind == Entry::Kind::kGroup && !seen[entry.target]) {
        seen[entry.target] = true;
        groups.emplace_back(entry.target, absl::StrCat(prefix, entry.name, "/"));
      }
    }
  }
  return "?";
}

}  // namespace

const Type& Column::type() const { return rule != nullptr ? rule->type : file->TypeOf(*array); }

uint64_t Column::files_identity() const {
  return file->identity() + (others == nullptr ? 0 : others->identity) + (rule == nullptr ? 0 : rule->id);
}

uint64_t Column::number() const { return file->NumberOf(*array); }

std::string Describe(const Column& column) {
  return absl::StrCat(Printable(column.file->name()), ": ", Quoted(PathOf(column.file->tree(), *column.array)));
}

absl::Status NoValueIn(const Column& column, uint64_t row) {
  return MarkLasting(FailedPrecondition(Describe(column), " has a null in row ", FormatCount(row),
                                        "; give the field a 'default', or leave it out with --fields"));
}

}  // namespace shardfeed::server
