#ifndef SHARDFEED_SERVER_CONVENTION_SPARSE_MATRIX_H_
#define SHARDFEED_SERVER_CONVENTION_SPARSE_MATRIX_H_

#include "server/format/file_set.h"

namespace shardfeed::server {

bool IsSparseMatrix(FileSet& set, Node from, absl::string_view path);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_SPARSE_MATRIX_H_
