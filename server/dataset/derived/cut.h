#ifndef SHARDFEED_SERVER_DATASET_DERIVED_CUT_H_
#define SHARDFEED_SERVER_DATASET_DERIVED_CUT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

// A part of an array.
struct Cut {
  size_t axis = 0;           // The dimension that counts its rows, which comes first in the result.
  std::vector<Pick> picks;   // For each stored dimension.
  bool drops_first = false;  // One index of the first dimension is picked, and the result lacks that dimension.
};

// `path` is for errors.
absl::StatusOr<Column> CutOf(FileSet& set, const Column& stored, const std::string& path, const Cut& cut);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DERIVED_CUT_H_
