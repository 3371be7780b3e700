// The parts of a group that need no other process.
#include <cmath>
#include <limits>

#include "client/collective/elements.h"
#include "client/collective/failure_detector.h"
#include "tests/support/testing.h"

namespace shardfeed {
namespace {

using State = HeartbeatMessage::State;
using ::testing::StartsWith;

// Every finite value survives the round trip, and what lies between two goes to the nearer, or else the even one.
template <typename T>
void CheckRounding(uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const float value = Widen(T{bits});
    ASSERT_EQ(Narrow<T>(value).bits, bits);
    ASSERT_EQ(Narrow<T>(-value).bits, bits | 0x8000);
    const float gap = bits + 1 == infinity ? value - Widen(T{static_cast<uint16_t>(bits - 1)})
                                           : Widen(T{static_cast<uint16_t>(bits + 1)}) - value;
    const float middle = value + gap / 2;
    ASSERT_EQ(Narrow<T>(middle).bits, bits + bits % 2);
    ASSERT_EQ(Narrow<T>(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Narrow<T>(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Widen(T{infinity}), INFINITY);
  EXPECT_EQ(Narrow<T>(INFINITY).bits, infinity);
  EXPECT_TRUE(std::isnan(Widen(Narrow<T>(BitCast<float>(0x7F800001U)))));
}

TEST(Elements, SixteenBitNumbersRoundToNearestEven) {
  CheckRounding<Float16>(0x7C00);
  CheckRounding<BFloat16>(0x7F80);
  EXPECT_EQ(Widen(Float16{0x0001}), 0x1p-24F);
  EXPECT_EQ(Widen(Float16{0xC100}), -2.5F);
  EXPECT_EQ(Widen(Float16{0x7BFF}), 65504.0F);
  EXPECT_EQ(Widen(BFloat16{0xC020}), -2.5F);
}

TEST(Elements, LargeIntegersAreDividedExactlyAndTowardsZero) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(Divide(kLargest, 1), kLargest);
  EXPECT_EQ(Divide(kLargest, 7), kLargest / 7);
  EXPECT_EQ(Divide(-7, 2), -3);
  EXPECT_EQ(Divide(-7, 2.5), -2);
  EXPECT_EQ(Divide(kLargest, 1e30), 0);
}

class FailureDetectorTest : public ::testing::Test {
 protected:
  FailureDetectorTest() {
    for (uint64_t rank = 0; rank < 6; ++rank) ranks_.push_back({rank, {{.begun = 4, .history = 9}, "barrier"}});
  }

  std::string Cause() const {
    const std::optional<Verdict> verdict = DetectFailure(ranks_, std::chrono::seconds(30));
    return verdict ? ErrorOf(verdict->status) : "";
  }

  std::vector<Sighting> ranks_;
};

TEST_F(FailureDetectorTest, RanksMayBeAtDifferentCallsAndMayLeaveAfterTheLast) {
  ranks_[1].message.numbers = {.begun = 3, .history = 8};
  ranks_[2].message.numbers.state = State::kLeaving;
  ranks_[2].has_hung_up = true;
  ranks_[2].silence = std::chrono::hours(1);
  EXPECT_EQ(Cause(), "");
}

TEST_F(FailureDetectorTest, ATimeoutIsBlamedOnWhatExplainsIt) {
  ranks_[0].message.numbers.state = State::kTimedOut;
  EXPECT_THAT(Cause(), StartsWith("rank 0 ran out of time in call 3 (barrier); "));
  for (const int rank : {1, 3, 4, 5}) ranks_[rank].message.numbers.begun = 3;
  EXPECT_THAT(Cause(), StartsWith("ranks 1, 3-5 never came"));
  ranks_[4].silence = std::chrono::seconds(30);
  EXPECT_THAT(Cause(), StartsWith("rank 4 is frozen"));
}

TEST_F(FailureDetectorTest, RanksThatAreNeverSeenAtTheSameCallAreComparedThroughTheLog) {
  CallLog log;
  for (uint64_t begun = 2; begun <= 5; ++begun) log.Add({{.begun = begun, .history = begun + 5}, "barrier"});
  ranks_[3].message = {{.begun = 6, .history = 99}, "broadcast"};
  EXPECT_FALSE(log.Check(ranks_));
  ranks_[3].message.numbers.begun = 50;
  log.Add({{.begun = 6, .history = 11}, "barrier"});
  EXPECT_THAT(ErrorOf(log.Check(ranks_).value().status), StartsWith("rank 3's calls up to call 5 (broadcast) differ"));
}

TEST_F(FailureDetectorTest, ARanksMessageStaysOnOneLine) {
  ranks_[5].message = {{.state = State::kFailed}, "two\nlines"};
  EXPECT_EQ(Cause(), "rank 5 failed: two\\x0alines");
}

}  // namespace
}  // namespace shardfeed
