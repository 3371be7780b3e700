#include "server/batch/unit_cache.h"

#include <algorithm>
#include <atomic>
#include <random>

#include "common/status.h"
#include "server/batch/decode_meter.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using Need = UnitCache::Need;
using ::testing::ElementsAre;

constexpr uint64_t kSize = 10'000;
constexpr uint64_t kCost = kSize + UnitCache::kOverhead;

// Fills a unit with its number.
class Loader : public UnitLoader {
 public:
  absl::Status Load(const Unit& unit, Values& out) const override {
    ++loads;
    open.wait(false);
    std::fill_n(out.elements.data(), out.elements.size(), static_cast<std::byte>(unit.key.number));
    return fails ? DataLoss("damaged") : absl::OkStatus();
  }

  size_t pool() const override { return own_pool; }

  size_t own_pool = 0;
  mutable std::atomic<int> loads = 0;
  std::atomic<bool> open = true;
  std::atomic<bool> fails = false;
};

Unit Numbered(uint64_t number) { return {{0, 0, 0, number}, kSize, 0, 0}; }

class UnitCacheTest : public ::testing::Test {
 protected:
  absl::Status Use(uint64_t number) {
    return cache_.Use(Numbered(number), *loader_, [number](const Values& values) {
      EXPECT_EQ(values.elements.data()[kSize - 1], static_cast<std::byte>(number));
    });
  }

  std::unique_ptr<UnitCache::Claim> Want(const std::vector<uint64_t>& numbers, Need need) {
    std::vector<Unit> units;
    std::transform(numbers.begin(), numbers.end(), std::back_inserter(units), Numbered);
    return cache_.Want(units, loader_, need);
  }

  std::vector<uint64_t> Resident() {
    std::vector<UnitKey> keys(10);
    for (uint64_t i = 0; i < keys.size(); ++i) keys[i] = Numbered(i).key;
    std::vector<uint64_t> numbers;
    cache_.UseReady(keys, [&](std::span<const Values* const> units) {
      for (size_t i = 0; i < units.size(); ++i) {
        if (units[i] != nullptr) numbers.push_back(i);
      }
    });
    return numbers;
  }

  MemoryBudget budget_{4 * kCost + kSize / 2};
  const std::shared_ptr<Loader> loader_ = std::make_shared<Loader>();
  UnitCache cache_{budget_, 2};
};

TEST_F(UnitCacheTest, ThreadsThatWantOneBlockAtOnceLoadItOnce) {
  loader_->open = false;
  std::atomic<int> asked = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread([&] { EXPECT_TRUE((++asked, Use(1).ok())); });
  EXPECT_TRUE(Eventually([&] { return asked == 8 && loader_->loads > 0; }));
  loader_->open = true;
  loader_->open.notify_all();
  threads.clear();
  EXPECT_EQ(loader_->loads, 1);
}

TEST_F(UnitCacheTest, TheLeastRecentlyUsedGoesFirst) {
  for (const uint64_t number : {1, 2, 3, 4}) ASSERT_TRUE(Use(number).ok());
  const UnitKey first = Numbered(1).key;
  cache_.UseReady({&first, 1}, [](std::span<const Values* const>) {});
  ASSERT_TRUE(Use(5).ok());
  EXPECT_THAT(Resident(), ElementsAre(1, 3, 4, 5));
}

TEST_F(UnitCacheTest, ClaimsAreLoadedAheadAndReservedOnesKeptLongest) {
  const auto reserved = Want({1, 2}, Need::kNow);
  const auto soon = Want({3, 4}, Need::kSoon);
  auto without_room = Want({5}, Need::kSoon);
  ASSERT_TRUE(Eventually([&] { return Resident().size() == 4; }));
  EXPECT_THAT(Resident(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(cache_.unreserved_room(), budget_.total() - 2 * kCost);
  EXPECT_EQ(cache_.RoomFor(std::vector{Numbered(1), Numbered(3), Numbered(9)}), 2 * kCost);
  without_room.reset();  // Or it might be loaded in place of one of the next.
  for (const uint64_t number : {6, 7, 8}) ASSERT_TRUE(Use(number).ok());
  EXPECT_EQ(loader_->loads, 7);

  const auto batches = budget_.Reserve(MemoryBudget::Use::kPrivate, 2 * kCost);
  cache_.FitToBudget();
  EXPECT_THAT(Resident(), ElementsAre(1, 2));
}

TEST_F(UnitCacheTest, PartitionsShareOneRoomAndKeepWhatIsNeededNow) {
  MemoryBudget budget(24 * kCost);
  UnitCache cache(budget, 16);
  const auto pinned_loader = std::make_shared<Loader>();
  std::vector<Unit> pool(8);
  for (uint64_t i = 0; i < pool.size(); ++i) pool[i] = Numbered(100 + i);
  const auto pinned = cache.Want(pool, pinned_loader, Need::kNow);
  ASSERT_TRUE(Eventually([&] { return pinned_loader->loads == 8; }));
  std::vector<std::jthread> threads(4);
  for (uint32_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 300; ++round) {
        const Unit unit = Numbered(random() % 60);
        const auto claim = cache.Want(std::vector{Numbered(random() % 60)}, loader_, Need::kSoon);
        const auto check = [&](const Values& values) {
          EXPECT_EQ(*values.elements.data(), static_cast<std::byte>(unit.key.number));
        };
        EXPECT_TRUE(cache.Use(unit, *loader_, check).ok());
      }
    });
  }
  threads.clear();
  for (const Unit& unit : pool) EXPECT_TRUE(cache.Use(unit, *pinned_loader, [](const Values&) {}).ok());
  EXPECT_EQ(pinned_loader->loads, 8);
  cache.FitToBudget();
  EXPECT_LE(cache.used_bytes(), budget.total());
}

TEST(UnitCachePools, LoadsThatWaitForAStoreHoldUpNoOthers) {
  MemoryBudget budget(100 * kCost);
  UnitCache cache(budget, 2);
  const std::array loaders = {std::make_shared<Loader>(), std::make_shared<Loader>(), std::make_shared<Loader>()};
  for (size_t pool = 0; pool < loaders.size(); ++pool) loaders[pool]->own_pool = pool;
  loaders[1]->open = false;
  const auto stalled = cache.Want(std::vector{Numbered(1), Numbered(2), Numbered(3)}, loaders[1], Need::kNow);
  EXPECT_TRUE(Eventually([&] { return loaders[1]->loads == 2; }));
  const auto local = cache.Want(std::vector{Numbered(4)}, loaders[0], Need::kSoon);
  const auto remote = cache.Want(std::vector{Numbered(5)}, loaders[2], Need::kSoon);
  EXPECT_TRUE(Eventually([&] { return loaders[0]->loads == 1 && loaders[2]->loads == 1; }));
  loaders[1]->open = true;
  loaders[1]->open.notify_all();
}

TEST_F(UnitCacheTest, AFailedLoadIsNotKept) {
  loader_->fails = true;
  auto claim = Want({1}, Need::kSoon);
  EXPECT_EQ(ErrorOf(Use(1)), "damaged");
  claim.reset();
  EXPECT_TRUE(Eventually([&] { return cache_.used_bytes() == 0; }));
  loader_->fails = false;
  EXPECT_TRUE(Use(1).ok());
}

TEST_F(UnitCacheTest, ManyThreadsInLittleRoomGetTheRightBytes) {
  std::vector<std::jthread> threads;
  for (uint32_t seed = 0; seed < 6; ++seed) {
    threads.emplace_back([this, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 400; ++round) {
        const auto claim = Want({random() % 10, random() % 10}, round % 5 == 0 ? Need::kNow : Need::kSoon);
        EXPECT_TRUE(Use(random() % 10).ok());
        EXPECT_LE(Resident().size(), 4U);
      }
    });
  }
  threads.clear();
  EXPECT_LE(cache_.used_bytes(), budget_.total());
}

TEST(DecodeMeter, FollowsASampleOfManyBlocks) {
  DecodeMeter meter;
  for (uint64_t pass = 0; pass < 3; ++pass) {
    std::mt19937_64 hashes(1);
    for (int unit = 0; unit < (pass == 2 ? 25'000 : 50'000); ++unit) meter.Note(hashes());
  }
  EXPECT_NEAR(meter.DecodesPerUnit(), 2.5, 0.05);
}

}  // namespace
}  // namespace shardfeed::server
