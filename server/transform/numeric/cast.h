#ifndef SHARDFEED_SERVER_TRANSFORM_NUMERIC_CAST_H_
#define SHARDFEED_SERVER_TRANSFORM_NUMERIC_CAST_H_

#include "server/transform/transform.h"

namespace shardfeed::server {

// From one type of numbers to another. A cast to text or bytes changes no value, and is left to the view.
absl::StatusOr<std::unique_ptr<const Transform>> BindCast(const Field& field, const FieldView& request, DType input);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_NUMERIC_CAST_H_
