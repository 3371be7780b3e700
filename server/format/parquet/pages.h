#ifndef SHARDFEED_SERVER_FORMAT_PARQUET_PAGES_H_
#define SHARDFEED_SERVER_FORMAT_PARQUET_PAGES_H_

#include <parquet/column_reader.h>

#include <memory>

#include "server/format/parquet/parquet_index.h"

namespace shardfeed::server::columnar {

// Longer runs of pages are read and decoded in pieces, so that a row group of any size takes little beside its values.
inline constexpr uint64_t kPieceBytes = 8 << 20;

// Whether each page has a buffer of its own, which the next does not overwrite.
inline bool HasLastingPages(const PageRun& run) {
  return run.codec == arrow::Compression::SNAPPY || run.codec == arrow::Compression::UNCOMPRESSED;
}

// Reads, checks and decompresses a run's pages. `source` and `leaf` outlive it. All of it throws.
std::unique_ptr<parquet::PageReader> OpenPages(const ByteSource& source, const PageRun& run,
                                               const parquet::ColumnDescriptor& leaf, bool always_compressed);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_PARQUET_PAGES_H_
