// Token budgets, packing and mixtures, alone and together, for any sizes and settings.
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/str_join.h"
#include "server/plan/mixture_order.h"
#include "server/plan/permutation.h"
#include "server/plan/span_walk.h"
#include "server/plan/state.h"
#include "tests/server/plan/generators.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kIdsInSource = 1'000'000;

// A mixture of one or more sources, cut by a budget or packed. An id says its source, pass and position.
struct Epochs {
  std::vector<uint64_t> sizes;
  std::vector<uint64_t> weights;
  uint64_t epoch_samples;
  uint64_t span_samples;
  uint64_t longest;
  uint64_t row_length;  // 0 with a budget.
  Budget budget;

  static Epochs Any() {
    Epochs any{.span_samples = Between(1, 60), .longest = Between(0, 40), .row_length = Between(0, 1) * Between(1, 50)};
    for (uint64_t sources = Between(0, 1) * Between(0, 3) + 1; sources > 0; --sources) {
      any.sizes.push_back(Between(1, 100));
      any.weights.push_back(Between(1, 9));
    }
    any.epoch_samples = any.sizes.size() == 1 ? any.sizes[0] : Between(1, 150);
    any.budget = {Between(48, 200), Between(1, 30), Between(1, 4)};
    for (uint64_t fields = Between(1, 2); fields > 0; --fields) {
      const bool is_flat = Between(0, 3) == 0;
      any.budget.fields.push_back({is_flat, is_flat ? 1 : Between(1, 8)});
    }
    return any;
  }

  uint64_t Length(uint64_t id, size_t field) const { return DeriveKey({id, field}) % (longest + 1); }

  std::vector<uint64_t> Ids(uint64_t epoch) const {
    std::vector<uint64_t> ids;
    for (const auto& [source, at] : MixtureOrder(sizes, Phases(weights, epoch_samples), 1).Stretch(epoch, 0)) {
      ids.push_back(source * kIdsInSource + at.epoch * sizes[source] + at.position);
    }
    return ids;
  }

  Span Plan(uint64_t epoch, uint64_t number) const {
    const std::vector<uint64_t> all = Ids(epoch);
    const auto ids =
        std::span(all).subspan(number * span_samples, std::min(span_samples, all.size() - number * span_samples));
    std::vector<std::vector<uint64_t>> lengths(budget.fields.size());
    for (size_t f = 0; f < lengths.size(); ++f) {
      for (const uint64_t id : ids) lengths[f].push_back(Length(id, f));
    }
    const uint64_t key = DeriveKey({epoch, number});
    return row_length > 0 ? Pack(ids, lengths[0], row_length, key) : CutByBudget(ids, lengths, budget, key);
  }

  uint64_t spans() const { return DivideRoundingUp(epoch_samples, span_samples); }

  std::vector<Deal> Deals(const Sharding& sharding, const Extent& extent,
                          std::vector<uint64_t>* planned = nullptr) const {
    const auto plan = [&](uint64_t epoch, uint64_t number) {
      if (planned != nullptr) planned->push_back(number);
      return std::make_shared<const Span>(Plan(epoch, number));
    };
    SpanWalk walk(spans(), plan, sharding, extent);
    std::vector<Deal> deals;
    for (std::optional<Deal> deal; (deal = walk.Next().value());) deals.push_back(*deal);
    return deals;
  }

  // The units that a job's ranks get, as they took them in turn.
  std::vector<std::vector<Item>> Units(Sharding job, const Extent& extent) const {
    std::map<std::tuple<uint64_t, uint64_t, uint64_t, uint64_t>, std::vector<Item>> taken;
    for (job.rank = 0; job.rank < job.world_size; ++job.rank) {
      for (const Deal& deal : Deals(job, extent)) {
        for (size_t unit = 0; unit < deal.valid_units; ++unit) {
          taken[{deal.step.epoch, deal.step.number, unit, job.rank}].assign(&deal.items[deal.starts[unit]],
                                                                            deal.items.data() + deal.starts[unit + 1]);
        }
      }
    }
    std::vector<std::vector<Item>> units;
    units.reserve(taken.size());
    for (const auto& [place, unit] : taken) units.push_back(unit);
    return units;
  }

  Sharding AnyJob() const { return {0, Between(1, 5), row_length > 0 ? Between(1, 4) : 1}; }
};

TEST(Spans, EverySampleOrTokenComesOnceAndFits) {
  Check([] {
    const Epochs data = Epochs::Any();
    std::map<uint64_t, std::map<uint64_t, uint64_t>> seen;  // By id and offset, the length.
    for (const std::vector<Item>& unit : data.Units(data.AnyJob(), {{3}})) {
      uint64_t packed = 0;
      for (const Item& item : unit) {
        RC_ASSERT(seen[item.id].emplace(item.offset, item.length).second);
        packed += item.length;
      }
      RC_ASSERT(packed <= data.row_length);
      if (data.row_length > 0) continue;
      RC_ASSERT(unit.size() <= data.budget.most_samples);
      RC_ASSERT((unit.size() < data.budget.multiple || unit.size() % data.budget.multiple == 0));
      for (size_t f = 0; f < data.budget.fields.size(); ++f) {
        uint64_t sum = 0;
        uint64_t longest = 0;
        for (const Item& item : unit) {
          sum += data.Length(item.id, f);
          longest = std::max(longest, data.Length(item.id, f));
        }
        const PaddedField& field = data.budget.fields[f];
        RC_ASSERT((field.is_flat ? sum : unit.size() * RoundUp(longest, field.multiple)) <= data.budget.tokens);
      }
    }
    RC_ASSERT(seen.size() == data.epoch_samples);
    for (const uint64_t id : data.Ids(3)) {
      uint64_t end = 0;
      for (const auto& [offset, length] : seen.at(id)) RC_ASSERT(std::exchange(end, end + length) == offset);
      RC_ASSERT(end == (data.row_length > 0 ? data.Length(id, 0) : 0));
      RC_ASSERT((seen[id].size() == 1 || end > data.row_length));
    }
  });
}

TEST(Spans, TheUnitsAreTheSameOnAnyWorldSizeAndWorkersTakeTheStepsInTurn) {
  Check([] {
    const Epochs data = Epochs::Any();
    Sharding job = data.AnyJob();
    RC_ASSERT(data.Units(job, {.epochs = 2}) == data.Units({}, {.epochs = 2}));
    job.rank = Between(0, job.world_size - 1);
    const std::vector<Deal> all = data.Deals(job, {.epochs = 2});
    const uint64_t workers = Between(1, 4);
    const uint64_t worker = Between(0, workers - 1);
    const std::vector<Deal> own = data.Deals(job, {{}, 2, worker, workers});
    RC_ASSERT(own.size() == (all.size() + workers - 1 - worker) / workers);
    for (size_t i = 0; i < own.size(); ++i) RC_ASSERT(own[i].items == all[worker + i * workers].items);
  });
}

TEST(Spans, RanksAgreeOnTheStepsTheirStatesAndTheirTokens) {
  Check([] {
    const Epochs data = Epochs::Any();
    Sharding job = data.AnyJob();
    job.tail = *rc::gen::element(Tail::kPad, Tail::kDrop, Tail::kUneven);
    const uint64_t units = data.Units({}, {}).size();
    RC_PRE(job.tail != Tail::kDrop || units >= job.world_size * job.batch_size);
    const std::vector<Deal> first = data.Deals(job, {});
    std::vector<uint64_t> tokens(first.size());
    for (; job.rank < job.world_size; ++job.rank) {
      const std::vector<Deal> deals = data.Deals(job, {});
      RC_ASSERT(deals.size() == StepsIn(units, job));
      if (deals.empty()) continue;
      RC_ASSERT(deals.back().step.after == Cursor{1});
      RC_ASSERT(deals.back().step.steps_in_epoch == deals.size());
      for (size_t i = 0; i < deals.size(); ++i) {
        RC_ASSERT(deals[i].tokens == first[i].tokens);
        for (const Item& item : std::span(deals[i].items).first(deals[i].step.valid)) {
          tokens[i] += data.row_length > 0 ? item.length : data.Length(item.id, 0);
        }
        if (job.tail == Tail::kUneven) continue;
        RC_ASSERT(deals.size() == first.size());
        RC_ASSERT(deals[i].step.after == first[i].step.after);
        RC_ASSERT(deals[i].starts.size() == first[i].starts.size());
      }
    }
    for (size_t i = 0; i < first.size(); ++i) RC_ASSERT(tokens[i] == first[i].tokens[0]);
  });
}

TEST(Spans, AStateResumesExactlyOnAnotherWorldSizeAndPlansNoEarlierSpan) {
  Check([] {
    const Epochs data = Epochs::Any();
    const Sharding before = data.AnyJob();
    const uint64_t steps = Between(1, data.Deals(before, {}).size());
    std::vector<std::vector<Item>> units = data.Units(before, {.max_batches = steps});
    const Cursor at = DecodeState(EncodeState({.cursor = data.Deals(before, {})[steps - 1].step.after}))->cursor;
    for (const std::vector<Item>& unit : data.Units(data.AnyJob(), {at, 2 - at.epoch})) units.push_back(unit);
    RC_ASSERT(units == data.Units({}, {.epochs = 2}));
    std::vector<uint64_t> planned;
    data.Deals({}, {.origin = at, .max_batches = 1}, &planned);
    RC_ASSERT(planned == std::vector{at.span});
  });
}

TEST(Mixtures, EachSourceKeepsToItsShareAndGoesThroughItsPassesInOrder) {
  Check([] {
    std::vector<uint64_t> sizes(Between(1, 12));
    std::vector<uint64_t> weights;
    for (uint64_t& size : sizes) {
      size = Between(1, 3000);
      weights.push_back(Between(1, uint64_t{1} << Between(0, 50)));
    }
    const uint64_t epoch_samples = Between(1, 2500);
    const uint64_t first_epoch = Between(0, 1) * Between(0, 1'000'000);
    const MixtureOrder order(sizes, Phases(weights, epoch_samples), Between(0, 9));
    const auto all = static_cast<long double>(std::reduce(weights.begin(), weights.end()));
    std::vector<uint64_t> counts;
    for (const auto& [first, count] : order.ReachOf(first_epoch, {})) {
      counts.push_back(first.epoch * sizes[counts.size()] + first.position);
    }
    uint64_t position = first_epoch * epoch_samples;
    for (uint64_t epoch = first_epoch; epoch < first_epoch + 2; ++epoch) {
      for (uint64_t stretch = 0; stretch * MixtureOrder::kStretch < epoch_samples; ++stretch) {
        for (const auto& [source, at] : order.Stretch(epoch, stretch)) {
          RC_ASSERT(at.epoch * sizes[source] + at.position == counts[source]++);
          ++position;
        }
        for (size_t s = 0; s < sizes.size(); ++s) {
          RC_ASSERT(std::abs(counts[s] - position * (weights[s] / all)) <= std::bit_width(sizes.size() - 1));
        }
      }
    }
    RC_ASSERT(position == (first_epoch + 2) * epoch_samples);
  });
}

TEST(Mixtures, APhaseChangesNothingBeforeItAndEachSourceGoesOn) {
  Check([] {
    const uint64_t epoch_samples = Between(1, 5000);
    const std::vector<uint64_t> sizes = {Between(1, 3000), Between(1, 3000)};
    const Phases plain(std::vector{Between(0, 9), Between(1, 9)}, epoch_samples, Between(0, 1) * Between(1, 2000));
    Phases changed = plain;
    const uint64_t start = Between(0, 2 * epoch_samples);
    changed.Add(start, std::vector<uint64_t>{1, 0});
    RC_ASSERT(changed.last_begin() >= start);
    std::array<uint64_t, 2> counts{};
    for (uint64_t epoch = 0; epoch < 3; ++epoch) {
      for (uint64_t stretch = 0; stretch * MixtureOrder::kStretch < epoch_samples; ++stretch) {
        const bool has_begun = epoch * epoch_samples + stretch * MixtureOrder::kStretch >= changed.last_begin();
        const auto before = MixtureOrder(sizes, plain, 1).Stretch(epoch, stretch);
        const auto draws = MixtureOrder(sizes, changed, 1).Stretch(epoch, stretch);
        for (size_t i = 0; i < draws.size(); ++i) {
          const auto& [source, at] = draws[i];
          RC_ASSERT(source == (has_begun ? 0 : before[i].source));
          RC_ASSERT(at.epoch * sizes[source] + at.position == counts[source]++);
        }
      }
    }
  });
}

TEST(Mixtures, ATinyWeightCountsAndNoRankIsTiedToASource) {
  const std::vector<uint64_t> sizes = {10, 10, 10};
  const MixtureOrder order(sizes, Phases(WholeWeights(std::vector{1.0, 1.0, 2e-9}, sizes, 1), 1'000'000'000), 0);
  EXPECT_EQ(order.ReachOf(5, {})[2].first.position, 5U);
  const std::vector<MixtureOrder::Draw> draws = order.Stretch(0, 0);
  uint64_t of_first = 0;
  for (size_t position = 0; position < draws.size(); position += 2) of_first += draws[position].source == 0 ? 1 : 0;
  EXPECT_NEAR(of_first, 256, 40);
}

TEST(Mixtures, WeightsFollowTheTemperatureAndSmallSourcesLeaveTheirRoomToOthers) {
  using ::testing::ElementsAre;
  const std::vector<uint64_t> sizes = {100, 1600};
  EXPECT_THAT(WholeWeights({}, sizes, 1), ElementsAre(100, 1600));
  EXPECT_THAT(WholeWeights({}, sizes, 2), ElementsAre(1 << 28, 1 << 30));
  EXPECT_THAT(DivideShuffleBytes(std::vector<uint64_t>{900, 10, 500}, 310), ElementsAre(150, 10, 150));
}

// Stored states depend on these values, as on those of golden_test.cc.
std::string Format(const Span& span) {
  std::vector<std::string> units;
  for (size_t unit = 0; unit < span.units(); ++unit) {
    units.push_back(absl::StrJoin(span.Unit(unit), " ", [](std::string* out, const Item& item) {
      absl::StrAppend(out, item.id, item.offset > 0 ? absl::StrCat("+", item.offset) : "");
    }));
  }
  return absl::StrJoin(units, " | ");
}

TEST(Golden, BudgetsRowsAndMixtures) {
  const std::vector<uint64_t> ids = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  const std::vector<uint64_t> lengths = {5, 2, 9, 2, 3, 7, 1, 4, 4, 12};
  EXPECT_EQ(Format(CutByBudget(ids, {lengths, {1, 3, 1, 2, 1, 1, 1, 7, 1, 1}}, {12, 12, 1, {{}, {}}}, 3)),
            "7 | 5 | 9 | 6 3 1 4 | 0 | 8 | 2");
  EXPECT_EQ(Format(Pack(ids, lengths, 10, 3)), "5 4 | 8 1 3 9+10 | 2 6 | 9 | 0 7");
  const auto append = [](std::string* out, const MixtureOrder::Draw& draw) {
    absl::StrAppend(out, std::string(1, static_cast<char>('a' + draw.source)), draw.at.epoch, ".", draw.at.position);
  };
  EXPECT_EQ(
      absl::StrJoin(MixtureOrder({3, 50, 4}, Phases(std::vector<uint64_t>{3, 2, 1}, 12), 7).Stretch(1, 0), " ", append),
      "b0.4 a2.0 b0.5 a2.1 c0.2 b0.6 a2.2 b0.7 a3.0 c0.3 a3.1 a3.2");
  EXPECT_EQ(EncodeState({7, {}, {3, 1000, 8, 17}, {{OrderInput::kBatching, 99}}}), "sf1-BwKAgICABAED6AcGY0AIQRGXqTtZ");
}

}  // namespace
}  // namespace shardfeed::server
