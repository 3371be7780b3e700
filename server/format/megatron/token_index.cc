#include "server/format/megatron/token_index.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/shard.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kFairseqHeader = 26;
constexpr uint64_t kMegatronHeader = 34;

uint64_t LengthsStart(const TokenIndex& index) { return index.header_size; }
uint64_t OffsetsStart(const TokenIndex& index) { return index.header_size + 4 * index.sequences; }
uint64_t DocumentsStart(const TokenIndex& index) { return index.header_size + 12 * index.sequences; }

absl::Status BadTokenIndex(const ByteSource& file, absl::string_view cause) {
  return DataLoss(Printable(file.name()), ": ", cause, "; restore it and its .bin file from a good copy");
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadTableItems(const ByteSource& file, uint64_t start, Run items) {
  std::vector<T> values(items.count);
  SF_RETURN_IF_ERROR(file.ReadAt(start + items.first * sizeof(T), std::as_writable_bytes(std::span(values))));
  return values;
}

// Forks differ on which of the codes 6 and 7 is the wider, so the first sequence's size decides.
absl::StatusOr<DType> TypeOfCode(const ByteSource& file, uint8_t code, const TokenIndex& index) {
  using enum DType;
  constexpr std::array kByCode = {kUint8, kInt8, kInt16, kInt32, kInt64, kFloat32, kFloat32, kUint16, kUint32, kUint64};
  if (code == 0 || code > kByCode.size()) {
    return BadTokenIndex(file, absl::StrCat("its type's code ", code, " is unknown"));
  }
  if (kByCode[code - 1] != kFloat32) return kByCode[code - 1];
  if (index.sequences >= 2) {
    SF_ASSIGN_OR_RETURN(const auto lengths, ReadTableItems<uint32_t>(file, LengthsStart(index), {0, 1}));
    SF_ASSIGN_OR_RETURN(const auto offsets, ReadTableItems<uint64_t>(file, OffsetsStart(index), {0, 2}));
    for (const DType dtype : {kFloat32, kFloat64}) {
      if (lengths[0] > 0 && offsets[1] - offsets[0] == lengths[0] * DTypeSize(dtype)) return dtype;
    }
  }
  return Unimplemented(Printable(file.name()), ": its floats may be of either width; serve the .bin file with 'dtype'");
}

absl::Status CheckDocuments(const ByteSource& file, const TokenIndex& index) {
  if (index.document_bounds == 0) {
    return FailedPrecondition(Printable(file.name()),
                              ": it does not say where documents end; set rows = \"sequences\"");
  }
  SF_ASSIGN_OR_RETURN(const auto first, ReadTableItems<uint64_t>(file, DocumentsStart(index), {0, 1}));
  SF_ASSIGN_OR_RETURN(const auto last, ReadTableItems<uint64_t>(file, DocumentsStart(index), {index.rows(), 1}));
  if (first[0] == 0 && last[0] == index.sequences) return absl::OkStatus();
  return FailedPrecondition(Printable(file.name()),
                            ": its documents take in only some of its sequences; set rows = \"sequences\"");
}

}  // namespace

// Megatron may add a byte for each sequence's mode.
bool TokenIndex::Fits(uint64_t file_size) const {
  if (std::max(sequences, document_bounds) > file_size || header_size > kMegatronHeader || dtype >= DType::kString) {
    return false;
  }
  const uint64_t size = DocumentsStart(*this) + 8 * document_bounds;
  return size == file_size || (header_size == kMegatronHeader && size + sequences == file_size);
}

absl::StatusOr<TokenIndex> TokenIndex::Read(const ByteSource& file, bool by_document) {
  SF_ASSIGN_OR_RETURN(std::string head, file.ReadHead(kMegatronHeader));
  head.resize(kMegatronHeader);
  const auto number_at = [&](size_t place) {
    uint64_t number = 0;
    std::memcpy(&number, &head[place], sizeof(number));
    return number;
  };
  if (!absl::StartsWith(head, kTokenIndexMagic) || number_at(9) != 1) {
    return Unimplemented(Printable(file.name()),
                         ": it is not an index in the form 'mmap'; write it with --dataset-impl mmap, or set 'format'");
  }
  TokenIndex index{.by_document = by_document, .header_size = kFairseqHeader, .sequences = number_at(18)};
  if (!index.Fits(file.size())) {
    std::tie(index.header_size, index.document_bounds) = std::pair(kMegatronHeader, number_at(26));
  }
  if (!index.Fits(file.size())) return BadTokenIndex(file, "its size does not suit the counts in its header");
  SF_ASSIGN_OR_RETURN(index.dtype, TypeOfCode(file, head[17], index));
  if (by_document) SF_RETURN_IF_ERROR(CheckDocuments(file, index));
  if (const Run last{index.sequences - 1, 1}; index.sequences > 0) {
    SF_ASSIGN_OR_RETURN(const auto length, ReadTableItems<uint32_t>(file, LengthsStart(index), last));
    SF_ASSIGN_OR_RETURN(const auto offset, ReadTableItems<uint64_t>(file, OffsetsStart(index), last));
    index.token_bytes = SaturatingAdd(offset[0], length[0] * DTypeSize(index.dtype));
  }
  SF_ASSIGN_OR_RETURN(index.checksum, EndsChecksum(file));
  return index;
}

absl::Status TokenIndex::Locate(const ByteSource& file, Run rows, std::span<TokenRun> out) const {
  std::vector<uint64_t> bounds(rows.count + 1);
  std::iota(bounds.begin(), bounds.end(), rows.first);
  if (by_document) {
    SF_ASSIGN_OR_RETURN(bounds, ReadTableItems<uint64_t>(file, DocumentsStart(*this), {rows.first, rows.count + 1}));
  }
  if (!std::ranges::is_sorted(bounds) || bounds.back() > sequences) {
    return BadTokenIndex(file, "its documents are out of order");
  }

  const Run all{bounds[0], bounds.back() - bounds[0]};
  SF_ASSIGN_OR_RETURN(const auto lengths, ReadTableItems<uint32_t>(file, LengthsStart(*this), all));
  SF_ASSIGN_OR_RETURN(
      auto offsets,
      ReadTableItems<uint64_t>(file, OffsetsStart(*this), {all.first, std::min(all.count + 1, sequences - all.first)}));
  offsets.resize(all.count + 1, token_bytes);
  // Each sequence ends where the next begins, so damage to either table shows.
  for (size_t i = 0; i < all.count; ++i) {
    if (SaturatingAdd(offsets[i], lengths[i] * DTypeSize(dtype)) == offsets[i + 1] && offsets[i + 1] <= token_bytes) {
      continue;
    }
    return BadTokenIndex(
        file, absl::StrCat("the length of sequence ", FormatCount(all.first + i), " does not suit its offsets"));
  }
  for (size_t i = 0; i < rows.count; ++i) {
    const uint64_t first = offsets[bounds[i] - all.first];
    out[i] = {first, (offsets[bounds[i + 1] - all.first] - first) / DTypeSize(dtype)};
  }
  return absl::OkStatus();
}

void TokenIndex::AddRanges(const ByteSource& file, Run rows, RangeSet& ranges) const {
  if (by_document) ranges.Add(file, {DocumentsStart(*this) + 8 * rows.first, 8 * (rows.count + 1)});
  if (this->rows() != sequences) return;
  ranges.Add(file, {LengthsStart(*this) + 4 * rows.first, 4 * rows.count});
  ranges.Add(file, {OffsetsStart(*this) + 8 * rows.first, 8 * (rows.count + 1)});
}

}  // namespace shardfeed::server
