// Types as numpy describes them, which other formats borrow.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_NUMPY_TYPES_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_NUMPY_TYPES_H_

#include "server/format/array/array_index.h"
#include "server/format/array/python_literal.h"

namespace shardfeed::server {

// From a type such as "<f4" or "|S12", or a structured one. Times are int64s, with their unit in a note. Errors give
// the cause and the way out.
absl::StatusOr<Encoding> EncodingOf(const PythonLiteral& type);

absl::StatusOr<Shape> ShapeOf(const PythonLiteral& literal);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_NUMPY_TYPES_H_
