#include "server/stream/job/pins.h"

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class PinsTest : public ::testing::Test {
 protected:
  static Pins::Arrival Rank(uint64_t rank, const std::string& job = "j") {
    return Pins::Arrival::Of({.dataset = "d", .job = job, .sharding = {rank, 2}});
  }

  absl::StatusOr<Pins::Hold> Enter(const Pins::Arrival& arrival, uint64_t version, bool firm = false) {
    return pins_.Enter(arrival, {version}, firm, Pins::Clock::now());
  }

  std::vector<uint64_t> Find(const Pins::Arrival& arrival, std::chrono::minutes later = {}) {
    return pins_.Find(arrival, Pins::Clock::now() + later);
  }

  Pins pins_;
};

TEST_F(PinsTest, TheFirstRankDecidesUntilAllHaveComeAndGone) {
  EXPECT_THAT(Enter(Rank(1), 7)->versions, ElementsAre(7));
  EXPECT_THAT(Enter(Rank(1), 8)->versions, ElementsAre(7));
  Pins::Hold last = Enter(Rank(0), 8).value();
  EXPECT_THAT(Find(Rank(1), std::chrono::hours(1)), ElementsAre(7));
  EXPECT_THAT(Find(Rank(1, "other")), IsEmpty());
  last = {};
  EXPECT_THAT(Find(Rank(1)), IsEmpty());
}

TEST_F(PinsTest, APinWhoseRanksNeverAllComeLapsesAfterTenIdleMinutes) {
  ASSERT_TRUE(Enter(Rank(0), 7).ok());
  EXPECT_THAT(Find(Rank(1), std::chrono::minutes(9)), ElementsAre(7));
  EXPECT_THAT(Find(Rank(1), std::chrono::minutes(10)), IsEmpty());
}

TEST_F(PinsTest, AFirmVersionConflictsUnlessItBeginsAnotherRun) {
  Pins::Hold live = Enter(Rank(0), 7).value();
  const Pins::Hold unnamed = Enter(Rank(0, ""), 7).value();
  EXPECT_TRUE(absl::IsAborted(Enter(Rank(0), 8, true).status()));
  EXPECT_TRUE(absl::IsAborted(Enter(Rank(1, ""), 8, true).status()));
  EXPECT_THAT(Enter(Rank(0, ""), 8, true)->versions, ElementsAre(8));
  live = {};
  EXPECT_TRUE(absl::IsAborted(Enter(Rank(1), 8, true).status()));
  EXPECT_THAT(Enter(Rank(0), 8, true)->versions, ElementsAre(8));
  EXPECT_THAT(Find(Rank(1)), ElementsAre(8));
}

TEST_F(PinsTest, ARunsOtherLoaderFollowsOneThatIsLiveButAnotherTokenDoesNot) {
  const Pins::Hold train = Enter(Rank(0), 7).value();
  StreamRequest valid{.dataset = "d", .view = {.subset = "valid"}, .job = "j"};
  EXPECT_THAT(Find(Pins::Arrival::Of(valid)), ElementsAre(7));
  valid.asker.caller.token = "other";
  EXPECT_THAT(Find(Pins::Arrival::Of(valid)), IsEmpty());
}

}  // namespace

}  // namespace shardfeed::server
