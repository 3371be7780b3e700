#ifndef SHARDFEED_SERVER_VIEW_NORMALIZATION_H_
#define SHARDFEED_SERVER_VIEW_NORMALIZATION_H_

#include <cstddef>

#include "server/dataset/dataset.h"
#include "server/transform/transform.h"

namespace shardfeed::server {

// For a request that has `normalize`. A sample has `leading` dimensions before those of a row. Errors do not name the
// field.
absl::StatusOr<ChannelScales> ScalesFor(const Dataset& dataset, const Field& field, const FieldView& request,
                                        size_t leading);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_NORMALIZATION_H_
