#ifndef SHARDFEED_SERVER_VIEW_SLICE_H_
#define SHARDFEED_SERVER_VIEW_SLICE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/projection.h"

namespace shardfeed::server {

struct SliceItem {
  Pick pick;
  bool drops_dimension = false;  // A single index does.
};

// Parses numpy's notation, such as "0:3, ..., [4, 1]", into an item for each of `rank` dimensions. Several lists each
// pick along their own dimension, as with numpy.ix_.
absl::StatusOr<std::vector<SliceItem>> ParseSlice(absl::string_view text, size_t rank);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_SLICE_H_
