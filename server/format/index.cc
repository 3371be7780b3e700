#include "server/format/index.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/base/wire.h"

namespace shardfeed::server {
namespace {

constexpr size_t kMostDimensions = 32;
constexpr size_t kMostFilters = 32;

bool Within(Slice slice, uint64_t size) { return uint64_t{slice.first} + slice.count <= size; }

bool IsValid(const Member& member, const Encoding& encoding, const FileIndex& index) {
  if (member.kind == ValueKind::kUnserved) return true;
  if (member.kind > ValueKind::kUnserved || member.dtype > DType::kBytes || member.size == 0 ||
      member.shape.size() != member.strides.size()) {
    return false;
  }
  const bool numeric = member.kind == ValueKind::kNumber || member.kind == ValueKind::kVariableRow;
  if (numeric != (DTypeSize(member.dtype) != 0)) return false;
  if (member.kind == ValueKind::kNumber && member.size != DTypeSize(member.dtype)) return false;
  if (member.is_variable() && member.size < (encoding.storage == Storage::kHelper ? 8U : 8U + index.address_size)) {
    return false;
  }
  uint64_t end = SaturatingAdd(member.offset, member.size);
  for (size_t i = 0; i < member.shape.size(); ++i) {
    if (member.shape[i] == 0) return false;
    end = SaturatingAdd(end, SaturatingMultiply(member.shape[i] - 1, member.strides[i]));
  }
  return end <= encoding.element_size && SaturatingProduct(member.shape, member.size) <= encoding.element_size;
}

bool IsValid(const Encoding& encoding, const FileIndex& index) {
  if (!encoding.problem.empty()) return true;
  const uint64_t chunk_bytes = SaturatingProduct(encoding.chunk_shape, encoding.element_size);
  return encoding.storage <= Storage::kText && (!encoding.column_major || encoding.storage == Storage::kContiguous) &&
         chunk_bytes > 0 && chunk_bytes <= kMaxChunkBytes && !encoding.members.empty() &&
         encoding.filters.size() <= kMostFilters &&
         (encoding.fill.empty() || encoding.fill.size() == encoding.element_size) &&
         std::all_of(encoding.members.begin(), encoding.members.end(),
                     [&](const Member& member) { return IsValid(member, encoding, index); });
}

bool IsValid(const Array& array, const FileIndex& index) {
  if (array.encoding >= index.encodings.size() || !Within(array.attributes, index.entries.size())) return false;
  const Encoding& encoding = index.encodings[array.encoding];
  if (!encoding.problem.empty()) return true;
  uint64_t bound = encoding.element_size;  // As if no dimension were 0, so that every partial product fits too.
  for (const uint64_t size : array.shape) bound = SaturatingMultiply(bound, std::max<uint64_t>(size, 1));
  if (bound > kMaxArrayBytes || array.shape.size() > kMostDimensions) return false;
  if (!encoding.chunk_shape.empty() && encoding.chunk_shape.size() != array.shape.size()) return false;
  const uint64_t end = SaturatingAdd(array.address, SaturatingProduct(array.shape, encoding.element_size));
  switch (encoding.storage) {
    case Storage::kUnwritten:
      return true;
    case Storage::kContiguous:
      return end <= 2 * kMaxArrayBytes;
    case Storage::kInline:
      return end <= index.inline_bytes.size();
    case Storage::kChunked:
      return !encoding.chunk_shape.empty() && Within(array.parts, index.chunk_count);
    case Storage::kExternal:
    case Storage::kHelper:
      return Within(array.parts, index.outside.size());
    case Storage::kText:
      return array.address < index.text.columns.size() && array.shape == Shape{index.text.rows()} &&
             encoding.element_size == kTextElementSize && encoding.chunk_shape.empty();
  }
  return false;
}

bool IsValid(const Group& group, const FileIndex& index) {
  return Within(group.children, index.entries.size()) && Within(group.attributes, index.entries.size());
}

bool IsValid(const Entry& entry, const FileIndex& index) {
  return (entry.kind == Entry::Kind::kGroup && entry.target < index.groups.size()) ||
         (entry.kind == Entry::Kind::kArray && entry.target < index.arrays.size()) ||
         (entry.kind == Entry::Kind::kLink && entry.target < index.outside.size());
}

template <typename T>
bool AllValid(const std::vector<T>& table, const FileIndex& index) {
  return std::all_of(table.begin(), table.end(), [&](const T& item) { return IsValid(item, index); });
}

}  // namespace

absl::StatusOr<FileIndex> DecodeIndex(absl::string_view bytes) {
  FileIndex index;
  const auto is_width = [](uint8_t size) { return size >= 2 && size <= 32; };
  if (FromWire(bytes, index) && !index.groups.empty() && is_width(index.address_size) && is_width(index.length_size) &&
      (index.chunks.empty() || index.chunks.size() == index.chunk_count) && AllValid(index.encodings, index) &&
      AllValid(index.arrays, index) && AllValid(index.groups, index) && AllValid(index.entries, index) &&
      index.format <= Format::kLines && index.text.IsValid()) {
    return index;
  }
  return DataLoss("the file is damaged: its metadata contradicts itself; restore it from a good copy");
}

const Entry* FindEntry(std::span<const Entry> entries, absl::string_view name) {
  const auto found = std::partition_point(entries.begin(), entries.end(),
                                          [name](const Entry& entry) { return absl::string_view(entry.name) < name; });
  return found != entries.end() && found->name == name ? &*found : nullptr;
}

std::vector<uint64_t> ValueOffsets(const Member& member) {
  std::vector<uint64_t> offsets = {member.offset};
  for (size_t d = 0; d < member.shape.size(); ++d) {
    std::vector<uint64_t> finer;
    for (const uint64_t offset : offsets) {
      for (uint64_t i = 0; i < member.shape[d]; ++i) finer.push_back(offset + i * member.strides[d]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

std::string TypeName(const Member& member) {
  if (member.kind == ValueKind::kUnserved) return member.unserved_type;
  return absl::StrCat(member.kind == ValueKind::kVariableRow ? "variable-length " : "", DTypeName(member.dtype));
}

}  // namespace shardfeed::server
