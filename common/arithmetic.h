// Integer arithmetic that cannot wrap around.
#ifndef SHARDFEED_COMMON_ARITHMETIC_H_
#define SHARDFEED_COMMON_ARITHMETIC_H_

#include <cstdint>
#include <limits>
#include <span>

namespace shardfeed {

// What the saturating operations give in place of a result that does not fit. It exceeds every limit.
inline constexpr uint64_t kSaturated = std::numeric_limits<uint64_t>::max();

constexpr uint64_t SaturatingAdd(uint64_t a, uint64_t b) { return a > kSaturated - b ? kSaturated : a + b; }

constexpr uint64_t SaturatingMultiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kSaturated : product;
}

constexpr uint64_t SaturatingProduct(std::span<const uint64_t> factors, uint64_t product = 1) {
  for (const uint64_t factor : factors) product = SaturatingMultiply(product, factor);
  return product;
}

constexpr uint64_t DivideRoundingUp(uint64_t a, uint64_t b) { return a / b + (a % b == 0 ? 0 : 1); }

constexpr uint64_t RoundUp(uint64_t value, uint64_t multiple) {
  return SaturatingMultiply(DivideRoundingUp(value, multiple), multiple);
}

// a * b / c, rounded down, with no overflow in between.
constexpr uint64_t MultiplyDivide(uint64_t a, uint64_t b, uint64_t c) {
  const __uint128_t result = static_cast<__uint128_t>(a) * b / c;
  return result > kSaturated ? kSaturated : static_cast<uint64_t>(result);
}

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_ARITHMETIC_H_
