#ifndef SHARDFEED_SERVER_PLAN_PERMUTATION_H_
#define SHARDFEED_SERVER_PLAN_PERMUTATION_H_

#include <cstdint>
#include <initializer_list>

namespace shardfeed::server {

// One key from several numbers. Part of the order's format, as is everything in this file.
uint64_t DeriveKey(std::initializer_list<uint64_t> parts);

// What a key is for, so that no two permutations share one.
enum KeyUse : uint64_t {
  kSampleKey = 1,
  kBlockKey = 2,
  kPoolKey = 3,
  kSpanKey = 4,
  kStretchKey = 5,
  kSourceKey = 6,
  kDrawKey = 7,
  kShareKey = 8,
  kFileKey = 9,
  kGroupKey = 10
};

// A keyed permutation of 0 to size - 1, evaluated at any index in constant time and space: a Feistel network over the
// next power of two, applied again while the result is out of range.
class Permutation {
 public:
  // `size` is at most 2^62.
  Permutation(uint64_t size, uint64_t key);

  uint64_t operator()(uint64_t index) const;
  uint64_t Inverse(uint64_t value) const;

 private:
  uint64_t size_;
  uint64_t key_;
  int low_bits_;
  int high_bits_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_PERMUTATION_H_
