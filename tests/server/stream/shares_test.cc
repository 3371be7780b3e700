#include "server/stream/job/shares.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::HasSubstr;

TEST(Shares, ARoomCountsOnceForItsJobAndUntilItsLastSeatHasGone) {
  Shares shares(1, [] { return false; });
  shares.SetLimits({.job_memory = 100});
  SharedRoom pool{.bytes = 80};
  const MemoryNeed need{.batch_bytes = 10, .rooms = {&pool}};
  std::vector<std::unique_ptr<Shares::Seat>> seats;
  const auto charge = [&](const std::string& job, const MemoryNeed& asked) {
    return ErrorOf(seats.emplace_back(shares.Enter({.job = job}).value())->Charge(asked));
  };
  EXPECT_EQ(charge("a", need), "");
  EXPECT_EQ(charge("a", need), "");
  EXPECT_THAT(charge("a", need), HasSubstr("limits.job_memory"));
  EXPECT_EQ(charge("b", need), "");
  seats[0].reset();
  EXPECT_NE(charge("a", {.batch_bytes = 11}), "");
  seats[1].reset();
  EXPECT_EQ(charge("a", {.batch_bytes = 100}), "");
}

TEST(Shares, AJobWithManyStreamsHasNoMoreTurnsThanOneWithFew) {
  constexpr int kTurns = 2;
  constexpr int kStreams = 8;
  std::atomic<int> turned_away = 0;
  Shares shares(kTurns, [&] { return ++turned_away > 0; });
  const auto modest = shares.Enter({.job = "modest"}).value();
  std::atomic<int> working = 0;
  std::atomic<bool> may_finish = false;
  std::vector<std::jthread> streams(kStreams);
  for (std::jthread& stream : streams) {
    stream = std::jthread([&] {
      const auto seat = shares.Enter({.job = "greedy"}).value();
      for (int batch = 0; batch < 100; ++batch) {
        std::lock_guard turn(*seat);
        EXPECT_LE(++working, kTurns);
        may_finish.wait(false);
        --working;
      }
    });
  }
  EXPECT_TRUE(Eventually([&] { return working == kTurns && turned_away > 0; }));
  { std::lock_guard turn(*modest); }
  may_finish = true;
  may_finish.notify_all();
}

TEST(Shares, NobodyWaitsForATurnWhileCoresAreIdleOrTheJobIsAlone) {
  bool is_busy = true;
  Shares shares(1, [&] { return is_busy; });
  std::vector<std::unique_ptr<Shares::Seat>> seats;
  for (const char* job : {"a", "a", "b", "a"}) {
    seats.emplace_back(shares.Enter({.job = job}).value())->lock();
    is_busy = seats.size() < 2;
  }
  EXPECT_EQ(shares.seats(), 4U);
}

}  // namespace
}  // namespace shardfeed::server
