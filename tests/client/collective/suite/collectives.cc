#include <algorithm>
#include <deque>
#include <numeric>

#include "client/collective/elements.h"
#include "tests/client/collective/sides/side.h"
#include "tests/client/collective/suite/rank.h"
#include "tests/support/testing.h"

namespace shardfeed {
namespace {

// Small whole numbers, whose sums are exact in every type.
int ValueOf(uint64_t rank, size_t i) { return static_cast<int>((i * 7 + rank * rank * 5 + i / 31) % 23) - 11; }

template <typename T, typename Value>
std::vector<T> Make(size_t count, Value value) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = Narrow<T>(static_cast<decltype(Widen(T{}))>(value(i)));
  return values;
}

template <typename T>
side::Values<T> OwnValues(const Group& group, size_t count) {
  return side::Values<T>(Make<T>(count, [&](size_t i) { return ValueOf(group.rank(), i); }));
}

template <typename T, typename Value>
void ExpectValues(const side::Values<T>& values, Value value) {
  const std::vector<T> actual = values.Read();
  const std::vector<T> expected = Make<T>(actual.size(), value);
  const auto same = [](T a, T b) { return Widen(a) == Widen(b); };
  const size_t right = std::mismatch(actual.begin(), actual.end(), expected.begin(), same).first - actual.begin();
  EXPECT_EQ(right, actual.size()) << "elements of " << sizeof(T) << " bytes";
}

int Reduced(const Group& group, Reduction reduction, size_t i) {
  int result = ValueOf(0, i);
  for (uint64_t rank = 1; rank < group.world_size(); ++rank) {
    const int value = ValueOf(rank, i);
    result = reduction == Reduction::kSum   ? result + value
             : reduction == Reduction::kMin ? std::min(result, value)
                                            : std::max(result, value);
  }
  return result;
}

template <typename T>
void CheckType(Group& group, size_t count) {
  for (const Reduction reduction : {Reduction::kSum, Reduction::kMin, Reduction::kMax}) {
    const side::Values<T> values = OwnValues<T>(group, count);
    ASSERT_EQ(ErrorOf(group.AllReduce(values.array(), reduction, side::Stream())), "");
    ExpectValues(values, [&](size_t i) { return Reduced(group, reduction, i); });
  }
  const side::Values<T> own = OwnValues<T>(group, count);
  const side::Values<T> all((std::vector<T>(count * group.world_size())));
  const auto gathered = [&](size_t i) { return ValueOf(i / count, i % count); };
  ASSERT_EQ(ErrorOf(group.AllGather(own.array(), all.array(), side::Stream())), "");
  ExpectValues(all, gathered);
  ASSERT_EQ(ErrorOf(group.AllGather({all.data() + group.rank() * count, count}, all.array(), side::Stream())), "");
  ExpectValues(all, gathered);
  const uint64_t root = count % group.world_size();
  ASSERT_EQ(ErrorOf(group.Broadcast(own.array(), root, side::Stream())), "");
  ExpectValues(own, [&](size_t i) { return ValueOf(root, i); });
}

// The rank's buffer is 64 KiB. Some arrays fill it several times over, some go directly, and there are more of one type
// than a kernel takes at once.
void CheckFusion(Group& group, double denominator) {
  std::vector<Array> arrays;
  std::vector<std::function<void()>> checks;
  for (size_t n = 0; n < 200; ++n) {
    const auto type = n < 140 ? NumberType::kFloat16 : static_cast<NumberType>(n % 6);
    WithNumberType(type, [&]<typename T>(T) {
      const side::Values<T> values = OwnValues<T>(group, n < 140 ? n % 9 : n % 7 == 0 ? 40'000 : 31 * n);
      arrays.push_back(values.array());
      checks.emplace_back([&, values] {
        ExpectValues(values, [&](size_t i) { return Reduced(group, Reduction::kSum, i) / denominator; });
      });
    });
  }
  ASSERT_EQ(ErrorOf(group.AllReduceAndRescale(arrays, denominator, side::Stream())), "");
  for (const std::function<void()>& check : checks) check();
}

void CheckBytes(Group& group) {
  for (const size_t scale : {0, 1, 50'001}) {
    const auto text = [&](uint64_t rank) {
      std::string bytes((rank + 2) % 3 * scale, 0);
      std::iota(bytes.begin(), bytes.end(), static_cast<char>(rank));
      return bytes;
    };
    const std::vector<std::string> all = group.AllGatherBytes(text(group.rank()), side::Stream()).value();
    ASSERT_EQ(all.size(), group.world_size());
    for (uint64_t rank = 0; rank < all.size(); ++rank) EXPECT_TRUE(all[rank] == text(rank)) << rank;
  }
}

// Rounding makes the order of a sum matter.
void CheckRanksAgreeOnEveryBit(Group& group) {
  const side::Values<float> values(
      Make<float>(10'000, [&](size_t i) { return 1.0 / static_cast<double>(1 + i + 3 * group.rank()); }));
  ASSERT_EQ(ErrorOf(group.AllReduce(values.array(), Reduction::kSum, side::Stream())), "");
  const std::vector<float> sums = values.Read();
  const std::string own(reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(float));
  for (const std::vector<std::string> all = group.AllGatherBytes(own, side::Stream()).value();
       const std::string& theirs : all) {
    EXPECT_TRUE(theirs == own);
  }
}

// Two calls on different streams share the buffer.
void CheckTwoStreams(Group& group) {
  const side::Values<float> first = OwnValues<float>(group, 900);
  const side::Values<int32_t> second = OwnValues<int32_t>(group, 900);
  ASSERT_EQ(ErrorOf(group.AllReduceAndRescale(std::array{first.array()}, 1, side::Stream())), "");
  ASSERT_EQ(ErrorOf(group.AllReduceAndRescale(std::array{second.array()}, 1, nullptr)), "");
  ASSERT_EQ(ErrorOf(group.Wait(nullptr)), "");
  ExpectValues(first, [&](size_t i) { return Reduced(group, Reduction::kSum, i); });
  ExpectValues(second, [&](size_t i) { return Reduced(group, Reduction::kSum, i); });
}

}  // namespace

void CheckCollectives(Group& group) {
  for (int type = 0; type < 6; ++type) {
    for (const size_t count : {0, 1, 4, 1001}) {
      WithNumberType(static_cast<NumberType>(type), [&]<typename T>(T) { CheckType<T>(group, count); });
    }
  }
  CheckType<double>(group, 300'002);
  for (const double denominator : {1.0, 3.0, 2.5}) CheckFusion(group, denominator);
  EXPECT_EQ(ErrorOf(group.AllReduceAndRescale({}, 2, side::Stream())), "");
  CheckBytes(group);
  CheckRanksAgreeOnEveryBit(group);
  CheckTwoStreams(group);
  EXPECT_EQ(ErrorOf(group.Barrier(side::Stream())), "");
}

}  // namespace shardfeed
