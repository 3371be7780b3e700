#include "server/plan/draws.h"

#include <future>
#include <numeric>
#include <random>
#include <set>

#include "server/plan/epoch_order.h"
#include "tests/server/plan/generators.h"

namespace shardfeed::server {
namespace {

struct WeightedOrder {
  WeightedOrder(const std::vector<uint64_t>& each, uint64_t first, const OrderSpec& order) : spec(order) {
    std::vector<uint64_t> sums = {0};
    for (const uint64_t weight : each) sums.push_back(sums.back() + weight);
    weights = std::make_shared<Weights>(Table<uint64_t>::Of(sums), first, folder);
  }

  // The place at each position.
  std::vector<uint64_t> Places(uint64_t epoch) {
    const uint64_t samples = weights->places.end();
    const Blocks stored(std::vector{Segment{samples, 10 * samples, 7}}, weights->places, spec.settings.shuffle_bytes);
    const Draws draws(weights, spec, stored, epoch);
    const Blocks parts = draws.blocks(spec.settings.shuffle_bytes);
    EXPECT_TRUE(spec.settings.shuffle != Shuffle::kBlock || parts.count() <= Draws::MostParts(spec, stored));
    const EpochOrder order(spec, parts, epoch, folder);
    EpochOrder::Reader reader(order);
    std::vector<uint64_t> places;
    for (uint64_t position = 0; position < spec.range.count; ++position) {
      const uint64_t draw = reader.IdAt(position);
      const IdRange around = draws.PlacesAround(draw);
      draws.ToPlaces({&places.emplace_back(draw), 1});
      EXPECT_LT(places.back() - around.first, around.count);
    }
    return places;
  }

  CacheFolder folder{""};
  OrderSpec spec;
  std::shared_ptr<const Weights> weights;
};

TEST(Draws, EachSampleGetsTheFloorOrTheCeilingOfItsShare) {
  Check([] {
    std::vector<uint64_t> each(Between(1, 200));
    const uint64_t largest = uint64_t{1} << Between(0, 53);
    for (uint64_t& weight : each) weight = Between(0, 2) == 0 ? 0 : Between(0, largest);
    each[Between(0, each.size() - 1)] += Between(1, 50 * largest);
    const uint64_t first = Between(0, 70);
    const ShuffleSettings settings{static_cast<Shuffle>(Between(0, 2)), Between(100, 4000), Between(1, 3)};
    WeightedOrder order(each, first, {{0, Between(1, 500)}, Between(0, 9), settings.Normalized()});
    std::vector<uint64_t> counts(each.size());
    for (const uint64_t place : order.Places(Between(0, 9))) ++counts.at(place - first);
    for (size_t i = 0; i < each.size(); ++i) {
      const __uint128_t share = __uint128_t{each[i]} * order.spec.range.count;
      const uint64_t total = order.weights->total();
      RC_ASSERT((counts[i] == share / total || counts[i] == (share + total - 1) / total));
    }
  });
}

// Without pools nothing is listed. With them, lists are made, used and dropped under the threads' feet.
TEST(Draws, ListedDrawsFindTheSamplesThatSearchesDo) {
  Check([] {
    std::vector<uint64_t> each(Between(256, 1500));
    const uint64_t largest = uint64_t{1} << Between(0, 45);
    const uint64_t rarity = uint64_t{1} << Between(0, 7);
    std::mt19937_64 random(Between(0, 1 << 30));
    for (uint64_t& weight : each) weight = random() % rarity == 0 ? random() % largest : 0;
    each[Between(0, each.size() - 1)] += Between(1, 500 * largest);
    const uint64_t count = Between(1, 4 * each.size());
    WeightedOrder order(each, Between(0, 70), {{0, count}, Between(0, 9), {Shuffle::kNone}});
    const std::vector<uint64_t> searched = order.Places(0);

    order.spec.settings = {Shuffle::kBlock, Between(4000, 20'000), 1};
    const uint64_t samples = order.weights->places.end();
    const Blocks stored(std::vector{Segment{samples, 10 * samples, Between(256, 400)}}, order.weights->places,
                        order.spec.settings.shuffle_bytes);
    const Draws draws(order.weights, order.spec, stored, 0);
    const auto find_all = [&] {
      std::vector<uint64_t> places(count);
      std::iota(places.begin(), places.end(), 0);
      draws.ToPlaces(places);
      return places;
    };
    std::future<std::vector<uint64_t>> other = std::async(std::launch::async, find_all);
    std::vector<uint64_t> places = find_all();
    RC_ASSERT(places == other.get());
    RC_ASSERT(places == find_all());
    std::ranges::sort(places);
    RC_ASSERT(places == searched);
  });
}

TEST(Draws, OverManyEpochsEachSampleGetsItsShare) {
  std::vector<uint64_t> each(150);
  for (size_t i = 0; i < each.size(); ++i) each[i] = 1 + i % 4;
  WeightedOrder order(each, 0, {{0, 50}, 1, {Shuffle::kNone}});
  std::vector<double> counts(each.size());
  for (uint64_t epoch = 0; epoch < 2000; ++epoch) {
    for (const uint64_t place : order.Places(epoch)) counts[place] += 1.0 / 2000;
  }
  for (size_t i = 0; i < each.size(); ++i) {
    EXPECT_NEAR(counts[i], 50.0 * static_cast<double>(each[i]) / 373, 0.045) << i;
  }
}

TEST(Draws, ClassesThatTakeTurnsInTheFilesAreAllDrawn) {
  WeightedOrder order(std::vector<uint64_t>(6400, 1000), 0, {{0, 1600}, 1, {}});
  std::set<uint64_t> classes;
  for (const uint64_t place : order.Places(0)) classes.insert(place % 4);
  EXPECT_EQ(classes.size(), 4U);
}

}  // namespace

}  // namespace shardfeed::server
