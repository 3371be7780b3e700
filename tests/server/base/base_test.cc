#include <algorithm>
#include <atomic>
#include <thread>

#include "common/status.h"
#include "server/base/cache_file.h"
#include "server/base/hash.h"
#include "server/base/machine.h"
#include "server/base/memory_budget.h"
#include "server/base/names.h"
#include "server/base/table.h"
#include "server/base/thread_pool.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

TEST(StableHash, IsXxh64) { EXPECT_EQ(StableHash().AddText("").value(), 0xef46db3751d8e999); }

TEST(SortNaturally, OrdersNumbersByValueAndAllElseByByte) {
  const std::vector<std::string> sorted = {
      "B",   "a", "a-", "a0", "a02", "a2", "a2b", "a10", "a" + std::string(254, '9'), "a" + std::string(300, '1'),
      "a_1", "é"};
  std::vector<std::string> names(sorted.rbegin(), sorted.rend());
  SortNaturally(names);
  EXPECT_EQ(names, sorted);
}

TEST(CacheFile, IsReadOnlyWholeAndUnderItsKey) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "new" / "file";
  ASSERT_EQ(ErrorOf(WriteCacheFile(path, "key", "contents")), "");
  EXPECT_EQ(ReadCacheFile(path, "key"), "contents");
  EXPECT_EQ(ReadCacheFile(path, "other"), std::nullopt);
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_EQ(ReadCacheFile(path, "key"), std::nullopt);
}

TEST(CacheFile, IsNeverSeenHalfWritten) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "file";
  const auto write = [&](char letter) { EXPECT_TRUE(WriteCacheFile(path, "key", std::string(50'000, letter)).ok()); };
  write('a');
  std::jthread writer([&] {
    for (int i = 0; i < 200; ++i) write('b');
  });
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(ReadCacheFile(path, "key"));
}

TEST(MemoryBudget, OnlyPrivateReservationsShrinkTheCache) {
  MemoryBudget budget(100);
  auto batches = budget.Reserve(MemoryBudget::Use::kPrivate, 30);
  const auto pool = budget.Reserve(MemoryBudget::Use::kCached, 70);
  EXPECT_EQ(budget.cache_room(), 70U);
  EXPECT_FALSE(budget.Reserve(MemoryBudget::Use::kCached, 1));
  batches.reset();
  EXPECT_EQ(budget.reserved(), 70U);
  EXPECT_FALSE(budget.Reserve(MemoryBudget::Use::kPrivate, UINT64_MAX));
}

TEST(UsableMemory, IsTheLowestLimitAboveTheProcess) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "0::/pods/one\n");
  root.Write("sys/fs/cgroup/pods/one/memory.max", "max\n");
  root.Write("sys/fs/cgroup/pods/memory.max", "5000\n");
  EXPECT_EQ(UsableMemory(root.path()), 5000U);
  root.Write("proc/self/cgroup", "3:cpu:/\n4:memory:/job\n");
  root.Write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "700\n");
  EXPECT_EQ(UsableMemory(root.path()), 700U);
}

TEST(UsableCores, FollowsTheQuotaRoundedUp) {
  const TemporaryFolder root;
  const size_t all = UsableCores(root.path());
  root.Write("proc/self/cgroup", "0::/pods/one\n2:cpuset:/other\n");
  root.Write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pods/cpu.max", "150000 100000\n");
  EXPECT_EQ(UsableCores(root.path()), std::min<size_t>(all, 2));
  root.Write("sys/fs/cgroup/pods/cpu.max", "50000 100000\n");
  EXPECT_EQ(UsableCores(root.path()), 1U);
  root.Write("proc/self/cgroup", "3:cpu,cpuacct:/job\n");
  root.Write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(UsableCores(root.path()), all);
  root.Write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(UsableCores(root.path()), 1U);
}

TEST(ThreadPool, RunsEachTaskOnceForManyCallers) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      std::vector<int> runs(500);
      EXPECT_TRUE(pool.ForEach(runs.size(), [&](size_t i) { return ++runs[i], absl::OkStatus(); }).ok());
      EXPECT_THAT(runs, ::testing::Each(1));
    });
  }
}

TEST(ThreadPool, ReturnsTheFirstErrorAndStartsNoMore) {
  ThreadPool pool(2);
  std::atomic<int> started = 0;
  const absl::Status status =
      pool.ForEach(1000, [&](size_t i) { return ++started, i < 5 ? absl::OkStatus() : DataLoss(i); });
  EXPECT_EQ(ErrorOf(status), "5");
  EXPECT_LE(started, 8);
}

TEST(Table, ComesBackOnlyWholeAndUnderItsKey) {
  const TemporaryFolder folder;
  CacheFolder cache(folder.path());
  for (const uint64_t count : {3, 100'000}) {
    TableWriter<uint64_t> writer(cache, {"name", "key"}, TableWriter<uint64_t>::Keep::kAlways);
    for (uint64_t i = 0; i < count; ++i) writer.Add(i * i);
    EXPECT_EQ(writer.Finish().back(), (count - 1) * (count - 1));
    EXPECT_EQ(Table<uint64_t>::Open(cache, {"name", "key"}).value().size(), count);
    EXPECT_FALSE(Table<uint64_t>::Open(cache, {"name", "other"}));
    std::filesystem::resize_file(cache.PathOf("name", "table"), 8 * count);
    EXPECT_FALSE(Table<uint64_t>::Open(cache, {"name", "key"}));
  }
}

TEST(Table, StaysInMemoryIfItsFolderCannotBeWritten) {
  const TemporaryFolder folder;
  CacheFolder cache(folder.Write("file", ""));
  TableWriter<uint32_t> writer(cache, {"name", "key"}, TableWriter<uint32_t>::Keep::kIfLarge);
  for (uint32_t i = 0; i < 200'000; ++i) writer.Add(i);
  const Table<uint32_t> table = Table<uint32_t>::Load(writer.Finish().Save(), cache, {"name", "key"}).value();
  EXPECT_EQ(table.size(), 200'000U);
  EXPECT_EQ(table[199'999], 199'999U);
}

}  // namespace
}  // namespace shardfeed::server
