#ifndef SHARDFEED_SERVER_FORMAT_ARROW_COLUMN_TYPES_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_COLUMN_TYPES_H_

#include <arrow/type_fwd.h>

#include "server/format/arrow/columnar_index.h"

namespace shardfeed::server::columnar {

// A column for each field and each member of a struct, with its name, type and path.
ColumnarIndex ListColumns(const arrow::Schema& schema);

// Adds a column for each of the folders named KEY=VALUE that the file is directly in, and the absent one. `starts` are
// their units'.
void FinishColumns(const std::string& file, uint64_t rows, Run starts, ColumnarIndex& index);

Type NumberOrBlobType(DType dtype);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_COLUMN_TYPES_H_
