// Stored states depend on these values. A change that alters one needs a new version of the order, beside this one.
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "server/plan/epoch_order.h"
#include "server/plan/origin.h"
#include "server/plan/permutation.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using ::testing::HasSubstr;

std::string Ids(const std::vector<Segment>& files, const OrderSpec& spec, uint64_t epoch, uint64_t first,
                uint64_t count) {
  CacheFolder no_folder("");
  const EpochOrder order(spec, Blocks(files, spec.range, spec.settings.shuffle_bytes), epoch, no_folder);
  EpochOrder::Reader reader(order);
  std::vector<uint64_t> ids(count);
  for (uint64_t i = 0; i < count; ++i) ids[i] = reader.IdAt(first + i);
  return absl::StrJoin(ids, " ");
}

TEST(Golden, Orders) {
  const std::vector<Segment> files = {{13, 1300, 3}, {0, 0}, {11, 2200, 2}};
  EXPECT_EQ(Ids(files, {{0, 24}, 7, {Shuffle::kGlobal}}, 0, 0, 24),
            "18 19 4 20 8 7 12 10 1 16 0 23 15 22 14 13 3 11 9 6 5 2 21 17");
  EXPECT_EQ(Ids(files, {{0, 24}, 7, {Shuffle::kBlock}}, 1, 0, 24),
            "22 17 16 10 12 3 8 9 6 4 20 11 21 13 2 5 14 19 15 0 7 18 1 23");
  EXPECT_EQ(Ids(files, {{0, 24}, 7, {Shuffle::kBlock, 1200}}, 0, 0, 24),
            "8 7 14 13 12 6 16 9 11 10 19 20 15 1 21 22 0 23 2 4 3 17 5 18");
  EXPECT_EQ(Ids(files, {{2, 20}, 7, {Shuffle::kBlock, 2400, 3}}, 0, 0, 20),
            "8 11 17 7 16 21 6 15 18 9 10 4 13 20 5 12 19 3 14 2");
}

TEST(Golden, OrdersBeyond32Bits) {
  constexpr uint64_t kSamples = 5'000'000'000;
  const std::vector<Segment> files = {{kSamples, 8 * kSamples, 4096}};
  EXPECT_EQ(Ids(files, {{0, kSamples}, 1, {Shuffle::kGlobal}}, 2, kSamples - 3, 3), "3215336003 4998784831 60990767");
  EXPECT_EQ(Ids(files, {{0, kSamples}, 1, {Shuffle::kBlock}}, 2, kSamples - 3, 3), "3909772671 2310850412 1297211885");
}

TEST(Golden, States) {
  const State state{7,
                    {Shuffle::kBlock, 1 << 20, 4},
                    {3, uint64_t{1} << 33},
                    {{OrderInput::kFingerprint, 0x0123456789abcdef}, {OrderInput::kWindow, 5}}};
  const std::string text = "sf1-BwKAgEAEA4CAgIAgAe-br834rNGRAQQFwABphQ";
  EXPECT_EQ(EncodeState(state), text);
  EXPECT_EQ(DecodeState(text).value(), state);
  EXPECT_EQ(EncodeState({0, {Shuffle::kNone}, {}, {}}), "sf1-AAAAALTe8lw");
}

TEST(State, AnyChangedLetterIsNoticed) {
  const std::string text = EncodeState({7, {}, {3, 1000}, {{OrderInput::kFingerprint, 99}}});
  for (size_t i = 0; i < text.size(); ++i) {
    for (const char letter : std::string("ABaz09-_")) {
      std::string changed = text;
      if (std::exchange(changed[i], letter) == letter) continue;
      EXPECT_THAT(ErrorOf(DecodeState(changed)), HasSubstr("damaged")) << changed;
    }
  }
}

TEST(State, OneThatDependsOnAnUnknownInputIsRefused) {
  const std::string text = EncodeState({0, {}, {}, {{static_cast<OrderInput>(99), 1}}});
  EXPECT_THAT(ErrorOf(ResolveOrigin({.state = text}, {.samples = 10})), HasSubstr("upgrade"));
}

TEST(Permutation, ReachesEveryArrangementAboutEvenly) {
  std::map<std::vector<uint64_t>, int> counts;
  for (uint64_t seed = 0; seed < 24'000; ++seed) {
    const Permutation permutation(4, DeriveKey({seed}));
    ++counts[{permutation(0), permutation(1), permutation(2), permutation(3)}];
  }
  EXPECT_EQ(counts.size(), 24U);
  for (const auto& [arrangement, count] : counts) EXPECT_NEAR(count, 1000, 130);  // Four standard deviations.
}

TEST(BlockShuffle, MixesClassSortedRows) {
  constexpr uint64_t kSamples = 3'000'000;
  const OrderSpec spec{{0, kSamples}, 0, {Shuffle::kBlock, kSamples * 100 / 9}};
  const std::vector<Segment> files = {{kSamples, kSamples * 100, 1024}};
  CacheFolder no_folder("");
  const EpochOrder order(spec, Blocks(files, spec.range, spec.settings.shuffle_bytes), 0, no_folder);
  EpochOrder::Reader reader(order);
  std::set<uint64_t> classes;
  for (uint64_t position = 0; position < 512; ++position) classes.insert(reader.IdAt(position) / (kSamples / 100));
  EXPECT_GE(classes.size(), 85U);
}

}  // namespace
}  // namespace shardfeed::server
