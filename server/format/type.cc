#include "server/format/type.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/arithmetic.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

bool Fits(const Member& member, uint64_t element_size) {
  if (member.kind == ValueKind::kUnserved) return true;
  if (member.kind > ValueKind::kUnserved || member.dtype > DType::kBytes || member.size == 0 ||
      member.shape.size() != member.strides.size() || member.item_size() == 0) {
    return false;
  }
  const bool numeric = member.kind == ValueKind::kNumber || member.kind >= ValueKind::kVariableRow;
  if (numeric != (DTypeSize(member.dtype) != 0)) return false;
  if (member.kind == ValueKind::kNumber && member.size != DTypeSize(member.dtype)) return false;
  uint64_t end = SaturatingAdd(member.offset, member.size);
  for (size_t i = 0; i < member.shape.size(); ++i) {
    if (member.shape[i] == 0) return false;
    end = SaturatingAdd(end, SaturatingMultiply(member.shape[i] - 1, member.strides[i]));
  }
  return end <= element_size && SaturatingProduct(member.shape, member.size) <= element_size;
}

}  // namespace

uint64_t Member::item_size() const { return SaturatingProduct(item_shape, std::max<uint64_t>(1, DTypeSize(dtype))); }

bool Type::IsValid() const {
  if (!problem.empty()) return true;
  const uint64_t chunk_bytes = SaturatingProduct(chunk_shape, element_size);
  return chunk_bytes > 0 && chunk_bytes <= kMaxChunkBytes && !members.empty() &&
         std::all_of(members.begin(), members.end(),
                     [this](const Member& member) { return Fits(member, element_size); });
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
  return absl::StrCat(member.is_list() ? "lists of " : "", member.has_variable_rows() ? "variable-length " : "",
                      DTypeName(member.dtype), member.item_shape.empty() ? "" : " " + FormatShape(member.item_shape));
}

}  // namespace shardfeed::server
