#include "server/convention/sparse_matrix.h"

#include "server/format/column_reads.h"

namespace shardfeed::server {

bool IsSparseMatrix(FileSet& set, Node from, absl::string_view path) {
  for (const absl::string_view part : {"data", "indices", "indptr"}) {
    const std::optional<Found> found = set.Find(from, JoinPath(path, part)).value_or(std::nullopt);
    if (!found || found->node.array == nullptr || !found->rest.empty()) return false;
  }
  return true;
}

}  // namespace shardfeed::server
