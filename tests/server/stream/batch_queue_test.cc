#include "server/stream/batch_queue.h"

#include <thread>

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

constexpr std::chrono::minutes kNever(5);

TEST(BatchQueue, BatchesThatFillNoGroupStillComeInOrder) {
  constexpr uint64_t kBatches = 50;
  BatchQueue queue({64});
  std::atomic<uint64_t> taken = 0;
  const std::jthread producer([&] {
    for (uint64_t number = 0; number < kBatches; ++number) {
      queue.Push(ReadyBatch{{.number = number}});
      taken.wait(number);  // So no second batch ever joins it.
    }
  });
  for (uint64_t number = 0; number < kBatches; ++number) {
    EXPECT_EQ(queue.Pop(kNever).value()->step.number, number);
    ++taken;
    taken.notify_one();
  }
  EXPECT_FALSE(queue.Pop(std::chrono::milliseconds(1)).has_value());
}

TEST(BatchQueue, ClosingEndsAWaitForASlot) {
  BatchQueue queue({0});
  EXPECT_FALSE(queue.WaitForSlot(std::chrono::milliseconds(1)));
  const std::jthread closer([&] { queue.Close(); });
  EXPECT_TRUE(queue.WaitForSlot(kNever));
}

}  // namespace
}  // namespace shardfeed::server
