#include "shardfeed/dtype.h"

#include <array>
#include <bit>

namespace shardfeed {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are handed out as the wire's little-endian bytes");

struct Traits {
  const char* name;
  size_t size;
};

// In the order of the enumeration.
constexpr auto kTraits = std::to_array<Traits>({
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"str", 0},
    {"bytes", 0},
    {"bfloat16", 2},
});

}  // namespace

absl::string_view DTypeName(DType dtype) { return kTraits.at(static_cast<size_t>(dtype)).name; }

std::optional<DType> DTypeFromName(absl::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (name == kTraits[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

size_t DTypeSize(DType dtype) { return kTraits.at(static_cast<size_t>(dtype)).size; }

}  // namespace shardfeed
