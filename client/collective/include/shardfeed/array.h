// What collectives work on. CUDA C++17 can include this.
#ifndef SHARDFEED_ARRAY_H_
#define SHARDFEED_ARRAY_H_

#include <cstddef>
#include <cstdint>

#include "shardfeed/float16.h"

namespace shardfeed {

enum class NumberType : uint8_t { kFloat32, kFloat64, kFloat16, kBFloat16, kInt32, kInt64 };

// Sums of integers wrap around. The least or greatest of numbers among which is a NaN may be either.
enum class Reduction : uint8_t { kSum, kMin, kMax };

// Numbers in the group's kind of memory. It owns nothing.
struct Array {
  Array(void* data, size_t count, NumberType type) : data(data), count(count), type(type) {}
  Array(float* data, size_t count) : Array(data, count, NumberType::kFloat32) {}
  Array(double* data, size_t count) : Array(data, count, NumberType::kFloat64) {}
  Array(Float16* data, size_t count) : Array(data, count, NumberType::kFloat16) {}
  Array(BFloat16* data, size_t count) : Array(data, count, NumberType::kBFloat16) {}
  Array(int32_t* data, size_t count) : Array(data, count, NumberType::kInt32) {}
  Array(int64_t* data, size_t count) : Array(data, count, NumberType::kInt64) {}

  void* data;
  size_t count;
  NumberType type;
};

}  // namespace shardfeed

#endif  // SHARDFEED_ARRAY_H_
