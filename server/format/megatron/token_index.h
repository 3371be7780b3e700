#ifndef SHARDFEED_SERVER_FORMAT_MEGATRON_TOKEN_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_MEGATRON_TOKEN_INDEX_H_

#include <cstdint>
#include <span>
#include <tuple>

#include "absl/status/statusor.h"
#include "server/format/projection.h"
#include "server/storage/byte_source.h"
#include "server/storage/range_set.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

inline constexpr absl::string_view kTokenIndexMagic("MMIDIDX\0\0", 9);

// Where a sample's tokens lie in the .bin file.
struct TokenRun {
  uint64_t offset = 0;
  uint64_t count = 0;
};

// The header of an .idx file, whose tables are read in place. After it come each sequence's length as int32, each one's
// offset as int64, and in Megatron's each document's first sequence as int64, with their number last. Errors name the
// file.
struct TokenIndex {
  static absl::StatusOr<TokenIndex> Read(const ByteSource& file, bool by_document);

  uint64_t rows() const { return by_document ? document_bounds - 1 : sequences; }
  bool Fits(uint64_t file_size) const;

  absl::Status Locate(const ByteSource& file, Run rows, std::span<TokenRun> out) const;
  void AddRanges(const ByteSource& file, Run rows, RangeSet& ranges) const;

  DType dtype = DType::kUint8;
  bool by_document = false;
  uint64_t header_size = 0;
  uint64_t sequences = 0;
  uint64_t document_bounds = 0;
  uint64_t token_bytes = 0;  // The size that the .bin file must have.
  uint64_t checksum = 0;
  auto Fields() { return std::tie(dtype, by_document, header_size, sequences, document_bounds, token_bytes, checksum); }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_MEGATRON_TOKEN_INDEX_H_
