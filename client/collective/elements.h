// Arithmetic on single elements. The CUDA kernels use it too, so what they compute is tested without a GPU.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_ELEMENTS_H_
#define SHARDFEED_CLIENT_COLLECTIVE_ELEMENTS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "shardfeed/array.h"

#ifdef __CUDACC__
#define SF_HOST_DEVICE __host__ __device__
#else
#define SF_HOST_DEVICE
#endif

namespace shardfeed {

// Calls `visit` with a value of the C++ type.
template <typename Visit>
auto WithNumberType(NumberType type, Visit visit) {
  // clang-format off
  switch (type) {
    case NumberType::kFloat32: return visit(float{});
    case NumberType::kFloat64: return visit(double{});
    case NumberType::kFloat16: return visit(Float16{});
    case NumberType::kBFloat16: return visit(BFloat16{});
    case NumberType::kInt32: return visit(int32_t{});
    default: return visit(int64_t{});
  }
  // clang-format on
}

inline size_t WidthOf(NumberType type) {
  return WithNumberType(type, [](auto value) { return sizeof(value); });
}

inline size_t BytesOf(const Array& array) { return array.count * WidthOf(array.type); }

template <typename To, typename From>
SF_HOST_DEVICE To BitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// The value in a type that can be computed with.
template <typename T>
SF_HOST_DEVICE T Widen(T value) {
  return value;
}

SF_HOST_DEVICE inline float Widen(BFloat16 value) { return BitCast<float>(uint32_t{value.bits} << 16); }

SF_HOST_DEVICE inline float Widen(Float16 value) {
  const uint32_t shifted = (value.bits & 0x7FFFU) << 13;
  // A subnormal half is the difference of two normal floats, so a processor that flushes subnormals gets it right too.
  const uint32_t magnitude = shifted >= 0x0F800000 ? shifted | 0x7F800000
                             : shifted >= 0x00800000
                                 ? shifted + 0x38000000
                                 : BitCast<uint32_t>(BitCast<float>(shifted + 0x38800000) - 0x1p-14F);
  return BitCast<float>(magnitude | (value.bits & 0x8000U) << 16);
}

// Back from Widen's type, rounding to nearest even.
template <typename T>
SF_HOST_DEVICE T Narrow(decltype(Widen(T{})) value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    const auto bits = BitCast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    const bool is_nan = magnitude > 0x7F800000;
    if constexpr (std::is_same_v<T, BFloat16>) {
      return {static_cast<uint16_t>(is_nan ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
    } else {
      const uint32_t normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
      // The last place of 0.5 is that of a subnormal half, so adding it rounds.
      const uint32_t subnormal = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5F) - 0x3F000000;
      const uint32_t half = is_nan                    ? 0x7E00
                            : magnitude >= 0x47800000 ? 0x7C00
                            : magnitude >= 0x38800000 ? normal
                                                      : subnormal;
      return {static_cast<uint16_t>(half | (bits >> 16 & 0x8000))};
    }
  }
}

// `denominator` is positive, and for integers at least 1.
template <typename T>
SF_HOST_DEVICE T Divide(T value, double denominator) {
  if constexpr (std::is_integral_v<T>) {
    const auto whole = static_cast<int64_t>(denominator < 0x1p63 ? denominator : 0);
    if (static_cast<double>(whole) == denominator) return static_cast<T>(value / whole);
    return static_cast<T>(static_cast<double>(value) / denominator);
  } else {
    return Narrow<T>(Widen(value) / static_cast<decltype(Widen(value))>(denominator));
  }
}

// `count` elements to copy. The two places are the same, or do not overlap.
struct Piece {
  const void* from;
  void* to;
  size_t count;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_ELEMENTS_H_
