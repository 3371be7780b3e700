#include "server/format/array/array_index.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/base/wire.h"

namespace shardfeed::server {
namespace {

constexpr size_t kMostDimensions = 32;
constexpr size_t kMostFilters = 32;

bool IsSound(const Encoding& encoding, const ArrayIndex& index) {
  if (!encoding.problem.empty()) return true;
  const uint64_t reference_size = encoding.storage == Storage::kHelper ? 8U : 8U + index.address_size;
  const auto is_sound = [&](const Member& member) {
    return !member.is_variable() || (member.size >= reference_size && !member.is_list() && member.item_shape.empty());
  };
  return encoding.IsValid() && !encoding.holds_views && encoding.storage <= Storage::kHelper &&
         (!encoding.column_major || encoding.storage == Storage::kContiguous) &&
         encoding.filters.size() <= kMostFilters &&
         (encoding.fill.empty() || encoding.fill.size() == encoding.element_size) &&
         std::all_of(encoding.members.begin(), encoding.members.end(), is_sound);
}

bool IsSound(const Shape& shape, const Placement& placement, const ArrayIndex& index) {
  if (placement.encoding >= index.encodings.size()) return false;
  const Encoding& encoding = index.encodings[placement.encoding];
  if (!encoding.problem.empty()) return true;
  uint64_t bound = encoding.element_size;  // As if no dimension were 0, so that every partial product fits too.
  for (const uint64_t size : shape) bound = SaturatingMultiply(bound, std::max<uint64_t>(size, 1));
  if (bound > kMaxArrayBytes || shape.size() > kMostDimensions) return false;
  if (!encoding.chunk_shape.empty() && encoding.chunk_shape.size() != shape.size()) return false;
  const uint64_t end = SaturatingAdd(placement.address, SaturatingProduct(shape, encoding.element_size));
  switch (encoding.storage) {
    case Storage::kUnwritten:
      return true;
    case Storage::kContiguous:
      return end <= 2 * kMaxArrayBytes;
    case Storage::kInline:
      return end <= index.inline_bytes.size();
    case Storage::kChunked:
      return !encoding.chunk_shape.empty() && placement.parts.IsWithin(index.chunk_count);
    case Storage::kExternal:
    case Storage::kHelper:
      return placement.parts.IsWithin(index.outside.size());
  }
  return false;
}

}  // namespace

ArrayIndex ArrayIndex::OfOne(std::string name, Shape shape, Placement placement, Encoding encoding) {
  ArrayIndex index;
  index.arrays = {{std::move(shape)}};
  index.entries = {{std::move(name)}};
  index.placements = {placement};
  index.encodings = {std::move(encoding)};
  index.FinishTable();
  return index;
}

absl::StatusOr<ArrayIndex> DecodeIndex(absl::string_view bytes) {
  ArrayIndex index;
  const auto is_width = [](uint8_t size) { return size >= 2 && size <= 32; };
  bool is_sound = FromWire(bytes, index) && index.IsValid() && is_width(index.address_size) &&
                  is_width(index.length_size) && (index.chunks.empty() || index.chunks.size() == index.chunk_count) &&
                  index.placements.size() == index.arrays.size();
  for (size_t i = 0; is_sound && i < index.encodings.size(); ++i) is_sound = IsSound(index.encodings[i], index);
  for (size_t i = 0; is_sound && i < index.arrays.size(); ++i) {
    is_sound = IsSound(index.arrays[i].shape, index.placements[i], index);
  }
  if (is_sound) return index;
  return DataLoss("the file is damaged: its metadata contradicts itself; restore it from a good copy");
}

}  // namespace shardfeed::server
