#ifndef SHARDFEED_SERVER_PLAN_RISING_LIST_H_
#define SHARDFEED_SERVER_PLAN_RISING_LIST_H_

#include <bit>
#include <cstdint>
#include <vector>

namespace shardfeed::server {

// Numbers that never fall, in three bits each and one for each step that they rise. Number i sets the bit at its value
// plus i.
class RisingList {
 public:
  // For `count` numbers below `bound`. The sum of those two is below 2^32.
  RisingList(uint64_t count, uint64_t bound) : words_((count + bound) / 64 + 1), marks_(count / kMarkEvery + 1) {}

  static uint64_t Bytes(uint64_t count, uint64_t bound) { return (3 * count + bound) / 8 + kOverhead; }

  void Add(uint64_t value) {
    const uint64_t bit = value + size_;
    words_[bit / 64] |= uint64_t{1} << bit % 64;
    if (size_ % kMarkEvery == 0) marks_[size_ / kMarkEvery] = static_cast<uint32_t>(bit);
    ++size_;
  }

  void Prefetch(uint64_t i) const { __builtin_prefetch(&words_[marks_[i / kMarkEvery] / 64]); }

  uint64_t operator[](uint64_t i) const {
    const uint64_t mark = marks_[i / kMarkEvery];
    uint64_t at = mark / 64;
    uint64_t word = words_[at] & ~uint64_t{0} << mark % 64;
    for (uint64_t left = i % kMarkEvery;; --left, word &= word - 1) {
      while (word == 0) word = words_[++at];
      if (left == 0) return at * 64 + std::countr_zero(word) - i;
    }
  }

 private:
  static constexpr uint64_t kMarkEvery = 16;
  static constexpr uint64_t kOverhead = 160;

  std::vector<uint64_t> words_;
  std::vector<uint32_t> marks_;  // The bit of every kMarkEvery-th number.
  uint64_t size_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_RISING_LIST_H_
