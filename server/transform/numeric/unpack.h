#ifndef SHARDFEED_SERVER_TRANSFORM_NUMERIC_UNPACK_H_
#define SHARDFEED_SERVER_TRANSFORM_NUMERIC_UNPACK_H_

#include "server/transform/transform.h"

namespace shardfeed::server {

// Applies each file's own scale, offset and fill values. Without it, files that differ in them are refused.
absl::StatusOr<std::unique_ptr<const Transform>> BindUnpack(const Field& field, const FieldView& request, DType input);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_NUMERIC_UNPACK_H_
