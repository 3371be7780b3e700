// The types that a tensor's elements can have.
#ifndef SHARDFEED_DTYPE_H_
#define SHARDFEED_DTYPE_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "shardfeed/float16.h"

namespace shardfeed {

// Elements are always little-endian. Later releases may add types.
enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kString,    // Text of any length, as stored: usually UTF-8.
  kBytes,     // Blobs of any length.
  kBFloat16,  // Only where a view casts to it.
};

// numpy's name for the type, such as "float32".
absl::string_view DTypeName(DType dtype);
std::optional<DType> DTypeFromName(absl::string_view name);

// Bytes in one element; 0 for strings and blobs.
size_t DTypeSize(DType dtype);

// The DType of the C++ type T; empty if it has none.
template <typename T>
inline constexpr std::optional<DType> kDTypeOf = std::nullopt;
// clang-format off
template <> inline constexpr std::optional<DType> kDTypeOf<bool> = DType::kBool;
template <> inline constexpr std::optional<DType> kDTypeOf<int8_t> = DType::kInt8;
template <> inline constexpr std::optional<DType> kDTypeOf<int16_t> = DType::kInt16;
template <> inline constexpr std::optional<DType> kDTypeOf<int32_t> = DType::kInt32;
template <> inline constexpr std::optional<DType> kDTypeOf<int64_t> = DType::kInt64;
template <> inline constexpr std::optional<DType> kDTypeOf<uint8_t> = DType::kUint8;
template <> inline constexpr std::optional<DType> kDTypeOf<uint16_t> = DType::kUint16;
template <> inline constexpr std::optional<DType> kDTypeOf<uint32_t> = DType::kUint32;
template <> inline constexpr std::optional<DType> kDTypeOf<uint64_t> = DType::kUint64;
template <> inline constexpr std::optional<DType> kDTypeOf<Float16> = DType::kFloat16;
template <> inline constexpr std::optional<DType> kDTypeOf<BFloat16> = DType::kBFloat16;
template <> inline constexpr std::optional<DType> kDTypeOf<float> = DType::kFloat32;
template <> inline constexpr std::optional<DType> kDTypeOf<double> = DType::kFloat64;
template <> inline constexpr std::optional<DType> kDTypeOf<std::complex<float>> = DType::kComplex64;
template <> inline constexpr std::optional<DType> kDTypeOf<std::complex<double>> = DType::kComplex128;
// clang-format on

}  // namespace shardfeed

#endif  // SHARDFEED_DTYPE_H_
