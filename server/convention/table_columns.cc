#include "server/convention/table_columns.h"

#include <unordered_set>

#include "server/format/format.h"

namespace shardfeed::server {

std::vector<std::string> TableColumns(std::span<const Shard* const> files) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  for (const Shard* file : files) {
    if (!file->format().traits().is_table) continue;
    for (std::string& name : file->ColumnNames()) {
      if (seen.insert(name).second) names.push_back(std::move(name));
    }
  }
  return names;
}

}  // namespace shardfeed::server
