#ifndef SHARDFEED_SERVER_FORMAT_ARROW_IPC_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_IPC_INDEX_H_

#include <arrow/type_fwd.h>

#include <cstdint>
#include <span>

#include "server/format/arrow/columnar_shard.h"

namespace shardfeed::server::columnar {

// The parts of an Arrow file are words. Each array of each message has a record of them, which says where its buffers
// are and where its children's records are. Last comes the place of each field's record in each batch.
struct ArrayRecord {
  // The words that a record starts with. Then come each buffer's offset and size, and each child's place.
  enum Word : uint8_t {
    kLength,
    kNulls,
    kCodec,
    kDictionary,  // The place of its record, or 0.
    kPrevious,    // For a dictionary that adds to an earlier one.
    kBuffers,
    kChildren,
    kHeaderWords,
  };

  uint64_t operator[](Word word) const { return words[place + word]; }
  ByteSpan Buffer(size_t i) const {
    return {words[place + kHeaderWords + 2 * i], words[place + kHeaderWords + 2 * i + 1]};
  }
  ArrayRecord Child(size_t i) const { return At(words[place + kHeaderWords + 2 * (*this)[kBuffers] + i]); }
  ArrayRecord At(uint64_t other) const { return {words, other}; }

  // Of the column's field in a batch.
  static ArrayRecord Of(std::span<const uint64_t> words, const ColumnInfo& column, uint64_t unit) {
    return {words, words[column.first_part + unit * column.parts_in_unit]};
  }

  // Visits the records that reading the member at `path` below this takes.
  void ForEach(std::span<const uint32_t> path, absl::FunctionRef<void(const ArrayRecord&)> visit) const;

  // What they hold, as stored and as estimated once decompressed.
  std::pair<uint64_t, uint64_t> Bytes(std::span<const uint32_t> path) const;

  std::span<const uint64_t> words;
  uint64_t place;
};

inline constexpr uint32_t kIsBigEndian = 1;  // Among the index's flags.

// Without an extension.
const std::shared_ptr<arrow::DataType>& StorageType(const std::shared_ptr<arrow::DataType>& type);

// A unit is a batch. Reads the messages' metadata, and none of their bodies. Throws.
ColumnarTables IndexIpc(const Opening& opening);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_IPC_INDEX_H_
