#include "server/plan/permutation.h"

#include <algorithm>
#include <bit>

namespace shardfeed::server {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
constexpr uint64_t kRounds = 8;

// A narrower network reaches its permutations unevenly.
constexpr int kLeastBits = 6;

// SplitMix64's finaliser.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

uint64_t DeriveKey(std::initializer_list<uint64_t> parts) {
  uint64_t key = 0;
  for (const uint64_t part : parts) key = Mix(Mix(key + kGoldenRatio) ^ part);
  return key;
}

Permutation::Permutation(uint64_t size, uint64_t key) : size_(size), key_(key) {
  const int bits = std::max(kLeastBits, static_cast<int>(std::bit_width(std::max<uint64_t>(size, 1) - 1)));
  low_bits_ = bits / 2;
  high_bits_ = bits - low_bits_;
}

uint64_t Permutation::operator()(uint64_t index) const {
  if (size_ <= 1) return 0;
  uint64_t low = index & ((uint64_t{1} << low_bits_) - 1);
  uint64_t high = index >> low_bits_;
  do {
    for (uint64_t round = 0; round < kRounds; round += 2) {
      high ^= Mix(key_ + round * kGoldenRatio + low) >> (64 - high_bits_);
      low ^= Mix(key_ + (round + 1) * kGoldenRatio + high) >> (64 - low_bits_);
    }
    index = high << low_bits_ | low;
  } while (index >= size_);
  return index;
}

uint64_t Permutation::Inverse(uint64_t value) const {
  if (size_ <= 1) return 0;
  uint64_t low = value & ((uint64_t{1} << low_bits_) - 1);
  uint64_t high = value >> low_bits_;
  do {
    for (uint64_t round = kRounds; round > 0; round -= 2) {
      low ^= Mix(key_ + (round - 1) * kGoldenRatio + high) >> (64 - low_bits_);
      high ^= Mix(key_ + (round - 2) * kGoldenRatio + low) >> (64 - high_bits_);
    }
    value = high << low_bits_ | low;
  } while (value >= size_);
  return value;
}

}  // namespace shardfeed::server
