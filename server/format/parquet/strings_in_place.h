#ifndef SHARDFEED_SERVER_FORMAT_PARQUET_STRINGS_IN_PLACE_H_
#define SHARDFEED_SERVER_FORMAT_PARQUET_STRINGS_IN_PLACE_H_

#include <arrow/array.h>
#include <parquet/column_reader.h>

#include <memory>

namespace shardfeed::server::columnar {

// The values of a leaf of strings or bytes that is in no list, as views into its pages. The library's reader would copy
// each twice, and write out every repeat of a dictionary's. Null if a page is in another encoding than the plain one or
// a dictionary's. Unless the pages' buffers are `lasting` they are copied. Throws.
std::shared_ptr<arrow::Array> ReadStringsInPlace(parquet::PageReader& pages, bool lasting,
                                                 const parquet::ColumnDescriptor& leaf, uint64_t rows);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_PARQUET_STRINGS_IN_PLACE_H_
