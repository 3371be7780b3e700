#include "server/storage/fetch_queue.h"

#include <atomic>
#include <deque>

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

struct Tally {
  std::atomic<int> running = 0;
  std::atomic<bool> is_open = true;
  std::mutex mutex;
  std::vector<int> order;

  std::vector<int> Order() {
    std::lock_guard lock(mutex);
    return order;
  }
};

class NumberedJob : public FetchQueue::Job {
 public:
  NumberedJob(Tally& tally, int number, uint64_t bytes) : Job(bytes), tally_(tally), number_(number) {}

  void Run() override {
    ++tally_.running;
    EXPECT_TRUE(Eventually([this] { return tally_.is_open.load(); }));
    std::lock_guard lock(tally_.mutex);
    tally_.order.push_back(number_);
  }

 private:
  Tally& tally_;
  const int number_;
};

TEST(FetchQueue, RunsTheEarliestFirstAndDropsWhatNobodyHolds) {
  Tally tally{.is_open = false};
  FetchQueue queue(10);
  std::vector<std::shared_ptr<NumberedJob>> jobs(5);
  const Due now = std::chrono::steady_clock::now();
  for (int number = 0; number < 5; ++number) {
    queue.Add(jobs[number] = std::make_shared<NumberedJob>(tally, number, 10), now + std::chrono::seconds(number));
    ASSERT_TRUE(Eventually([&] { return tally.running == 1; }));
  }
  jobs[2].reset();
  queue.Add(jobs[4], now);
  tally.is_open = true;
  ASSERT_TRUE(Eventually([&] { return tally.Order().size() == 4; }));
  EXPECT_THAT(tally.Order(), ::testing::ElementsAre(0, 4, 1, 3));
}

TEST(FetchQueue, AJobThatManyThreadsAddRunsOnce) {
  Tally tally;
  std::vector<std::shared_ptr<NumberedJob>> jobs(300);
  for (int number = 0; number < std::ssize(jobs); ++number) {
    jobs[number] = std::make_shared<NumberedJob>(tally, number, 1);
  }
  {
    FetchQueue queue(8);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (const auto& job : jobs) queue.Add(job, job == jobs.back() ? kDueNow : std::chrono::steady_clock::now());
      });
    }
    threads.clear();
    ASSERT_TRUE(Eventually([&] { return tally.Order().size() >= jobs.size(); }));
  }
  EXPECT_EQ(tally.running, std::ssize(jobs));
}

}  // namespace
}  // namespace shardfeed::server
