#include "server/base/core_meter.h"

#include <ctime>
#include <latch>

#include "server/base/thread_pool.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

TEST(CoreMeter, WorkPastTheQuotaAndABurstIsPaidForByWaiting) {
  const CoreMeter::Clock::time_point start(std::chrono::hours(100));
  CoreMeter meter;
  meter.Add(100, start);
  EXPECT_LT(meter.paid_until(), start);
  meter.SetQuota(2);
  meter.Add(1, start);
  EXPECT_EQ(meter.paid_until(), start);
  meter.Add(6, start);
  EXPECT_EQ(meter.paid_until(), start + std::chrono::seconds(3));
  EXPECT_EQ(meter.seconds(), 107);
}

TEST(CoreMeter, CountsWhatAPoolsThreadsDoForIt) {
  constexpr int64_t kNanoseconds = 20'000'000;
  const auto spent = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  CoreMeter meter;
  ThreadPool pool(2);
  std::latch all_apart(3);
  {
    const CoreMeter::Scope scope(&meter);
    const absl::Status status = pool.ForEach(3, [&](size_t) {
      all_apart.arrive_and_wait();
      for (const int64_t end = spent() + kNanoseconds; spent() < end;) continue;
      return absl::OkStatus();
    });
    EXPECT_TRUE(status.ok());
  }
  EXPECT_GE(meter.seconds(), 3 * kNanoseconds / 1e9);
  EXPECT_EQ(CoreMeter::Current(), nullptr);
}

}  // namespace

}  // namespace shardfeed::server
