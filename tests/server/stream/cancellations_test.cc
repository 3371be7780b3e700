#include "server/stream/job/cancellations.h"

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

TEST(Cancellations, BarsARunForAMinuteAndItsOldStreamsForGood) {
  const Cancellations::Clock::time_point start(std::chrono::hours(100));
  const auto at = [&](int seconds) { return start + std::chrono::seconds(seconds); };
  Cancellations cancellations;
  int cuts = 0;
  const auto enter = [&](const Shares::JobName& name, int began, int now) {
    return cancellations.Enter(
        name, at(began), [&] { ++cuts; }, at(now));
  };
  const Shares::JobName doomed{"alice", "job", "1"};
  const auto stream = enter(doomed, 0, 0).value();
  const auto others = enter({"bob", "job", "1"}, 0, 0).value();
  EXPECT_THAT(ErrorOf(cancellations.Cancel({"job"}, "ops", at(5))), ::testing::HasSubstr("name the token too"));
  EXPECT_TRUE(absl::IsNotFound(cancellations.Cancel({"job", "2"}, "ops", at(5)).status()));
  EXPECT_EQ(cancellations.Cancel({.job = "job", .token = "alice"}, "ops", at(10)).value(), 1);
  EXPECT_EQ(cuts, 1);
  EXPECT_TRUE(absl::IsAborted(cancellations.Check(doomed, at(0))));
  EXPECT_TRUE(absl::IsAborted(enter(doomed, 69, 69).status()));
  EXPECT_TRUE(absl::IsAborted(enter(doomed, 0, 5000).status()));
  EXPECT_TRUE(enter(doomed, 70, 70).ok());
  EXPECT_TRUE(cancellations.Check(doomed, at(70)).ok());
  EXPECT_TRUE(enter({"alice", "job", "2"}, 11, 11).ok());
}

}  // namespace

}  // namespace shardfeed::server
