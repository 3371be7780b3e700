#ifndef SHARDFEED_SERVER_FORMAT_PARQUET_PARQUET_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_PARQUET_PARQUET_INDEX_H_

#include <cstdint>
#include <span>

#include "server/format/arrow/columnar_shard.h"

namespace shardfeed::server::columnar {

// One leaf's share of a unit: a column chunk, or some of its pages. The parts of a Parquet file are these.
struct PageRun {
  ByteSpan dictionary;  // If it is not within the pages.
  ByteSpan pages;
  uint64_t chunk_values = 0;
  uint64_t decoded_bytes = 0;  // An estimate.
  uint32_t codec = 0;
  uint16_t is_part_of_chunk = 0;
  uint16_t has_plain_strings = 0;

  static constexpr size_t kWords = 7;
};
static_assert(sizeof(PageRun) == PageRun::kWords * sizeof(uint64_t));

// Among the index's flags. Old versions of Arrow marked compressed pages as not compressed.
inline constexpr uint32_t kAlwaysCompressed = 1;

// Reads the footer, and the page indexes of large row groups. A column's schema is a footer that has it alone. Throws.
ColumnarTables IndexParquet(const Opening& opening);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_PARQUET_PARQUET_INDEX_H_
