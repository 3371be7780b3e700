// The bits of the 16-bit floating-point numbers, for which C++20 has no types.
#ifndef SHARDFEED_FLOAT16_H_
#define SHARDFEED_FLOAT16_H_

#include <cstdint>

namespace shardfeed {

// IEEE 754's half precision.
struct Float16 {
  uint16_t bits;
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;
};

}  // namespace shardfeed

#endif  // SHARDFEED_FLOAT16_H_
