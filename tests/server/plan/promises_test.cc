// Promises 1 to 4, for any sizes and settings.

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "server/plan/epoch_order.h"
#include "server/plan/origin.h"
#include "tests/server/plan/generators.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

struct Data {
  std::vector<Segment> files;
  OrderRequest request;
  OrderDefaults defaults;

  // From one sample in one file to several uneven files, some of them empty.
  static Data Any() {
    Data data;
    const uint64_t most_rows = Between(0, 2) == 0 ? 3 : 150;
    for (uint64_t files = Between(1, 5); files > 0; --files) {
      const uint64_t rows = Between(data.files.empty() ? 1 : 0, most_rows);
      data.files.push_back({rows, rows * Between(0, 50), Between(1, 20), Between(1, 3)});
      data.defaults.samples += rows;
    }
    data.request = {.epoch = Between(0, 3),
                    .seed = *rc::gen::arbitrary<uint64_t>(),
                    .shuffle = *rc::gen::element(Shuffle::kNone, Shuffle::kGlobal, Shuffle::kBlock, Shuffle::kBlock,
                                                 Shuffle::kShard),
                    .shuffle_bytes = Between(1, 5000),
                    .lanes = Between(1, 6)};
    if (data.request.shuffle == Shuffle::kShard) data.request.shuffle_files = Between(1, 4);
    if (Between(0, 2) == 0) {
      data.request.skip_samples = Between(0, data.defaults.samples - 1);
      data.request.max_samples = Between(1, data.defaults.samples);
    }
    return data;
  }

  Origin origin() const { return ResolveOrigin(request, defaults).value(); }

  // Of the files that have some of the range, and its end.
  std::vector<uint64_t> FileStarts() const {
    const IdRange range = origin().spec.range;
    std::vector<uint64_t> starts = {range.first};
    uint64_t end = 0;
    for (const Segment& file : files) {
      end += file.samples;
      if (end > starts.back() && starts.back() < range.end()) starts.push_back(std::min(end, range.end()));
    }
    return starts;
  }

  EpochOrder OrderOf(uint64_t epoch, CacheFolder& folder) const {
    const OrderSpec spec = origin().spec;
    return {spec, Blocks(files, spec.range, spec.settings.shuffle_bytes), epoch, folder, FileStarts()};
  }

  std::vector<uint64_t> Order(uint64_t epoch) const {
    CacheFolder no_folder("");
    const EpochOrder order = OrderOf(epoch, no_folder);
    EpochOrder::Reader reader(order);
    std::vector<uint64_t> ids(origin().spec.range.count);
    for (uint64_t position = 0; position < ids.size(); ++position) ids[position] = reader.IdAt(position);
    return ids;
  }
};

struct Job {
  Sharding sharding;
  uint64_t workers;

  static Job Any(Tail tail) { return {{0, Between(1, 9), Between(1, 12), tail}, Between(1, 4)}; }

  // A rank's steps, in the order in which a DataLoader polls its workers.
  std::vector<Step> Steps(const Origin& origin, uint64_t rank, uint64_t epochs) const {
    std::map<uint64_t, Step> polled;
    for (uint64_t worker = 0; worker < workers; ++worker) {
      const auto schedule = Schedule::Create(origin.spec.range.count, origin.spec.settings.lanes,
                                             {rank, sharding.world_size, sharding.batch_size, sharding.tail},
                                             {origin.state.cursor, epochs, worker, workers});
      RC_PRE(schedule.ok());
      for (uint64_t i = 0; i < schedule->batches(); ++i) polled[i * workers + worker] = (*schedule)[i];
    }
    std::vector<Step> steps;
    for (const auto& [turn, step] : polled) {
      RC_ASSERT(turn == steps.size());
      steps.push_back(step);
    }
    return steps;
  }

  // Every valid sample of every rank, as an epoch and a position.
  std::multiset<Cursor> Positions(const Origin& origin, uint64_t epochs) const {
    std::multiset<Cursor> positions;
    for (uint64_t rank = 0; rank < sharding.world_size; ++rank) {
      for (const Step& step : Steps(origin, rank, epochs)) {
        for (uint64_t i = 0; i < step.valid; ++i) {
          positions.insert({step.epoch, step.first_position + i * sharding.world_size});
        }
      }
    }
    return positions;
  }
};

std::multiset<Cursor> Range(Cursor from, uint64_t end_epoch, uint64_t samples) {
  std::multiset<Cursor> positions;
  for (; from.epoch < end_epoch; from = {from.epoch + 1, 0}) {
    for (; from.position < samples; ++from.position) positions.insert(from);
  }
  return positions;
}

TEST(Promises, TheShardShuffleReadsOnlyItsGroupsFewFiles) {
  Check([] {
    Data data = Data::Any();
    data.request.shuffle = Shuffle::kShard;
    data.request.shuffle_files = Between(1, 3);
    CacheFolder no_folder("");
    const EpochOrder order = data.OrderOf(0, no_folder);
    const std::vector<uint64_t> ids = data.Order(0);
    const std::vector<uint64_t> starts = data.FileStarts();
    for (uint64_t position = 0; position < ids.size(); ++position) {
      const EpochOrder::Group group = order.GroupAt(position);
      const std::vector<size_t> files = order.FilesOf(group.number);
      const size_t file = std::ranges::upper_bound(starts, ids[position]) - starts.begin() - 1;
      RC_ASSERT(position <= group.last_position && files.size() <= *data.request.shuffle_files);
      RC_ASSERT(std::ranges::count(files, file) == 1);
    }
  });
}

TEST(Promises, AnEpochIsAPermutationOfItsRange) {
  Check([] {
    const Data data = Data::Any();
    std::vector<uint64_t> ids = data.Order(*data.request.epoch);
    std::vector<uint64_t> expected(ids.size());
    std::iota(expected.begin(), expected.end(), data.request.skip_samples);
    if (data.request.shuffle != Shuffle::kNone) std::sort(ids.begin(), ids.end());
    RC_ASSERT(ids == expected);
  });
}

// An order is made without the world size, the batch size or the workers, so this is promise 3 as well.
TEST(Promises, RanksAndWorkersTakeEachPositionOnce) {
  Check([] {
    const Origin origin = Data::Any().origin();
    const Job job = Job::Any(*rc::gen::element(Tail::kPad, Tail::kDrop, Tail::kUneven));
    const uint64_t samples = origin.spec.range.count;
    const uint64_t dropped =
        job.sharding.tail == Tail::kDrop ? samples % (job.sharding.world_size * job.sharding.batch_size) : 0;
    RC_ASSERT(
        (job.Positions(origin, 2) == Range(origin.state.cursor, origin.state.cursor.epoch + 2, samples - dropped)));
  });
}

TEST(Promises, RanksGetEqualStepsStatesAndBatchSizes) {
  Check([] {
    const Origin origin = Data::Any().origin();
    const Job job = Job::Any(*rc::gen::element(Tail::kPad, Tail::kDrop));
    const std::vector<Step> first = job.Steps(origin, 0, 2);
    uint64_t fillers = 0;
    for (uint64_t rank = 0; rank < job.sharding.world_size; ++rank) {
      const std::vector<Step> steps = job.Steps(origin, rank, 2);
      RC_ASSERT(steps.size() == first.size());
      for (size_t i = 0; i < steps.size(); ++i) {
        RC_ASSERT(steps[i].samples > 0U && steps[i].samples == first[i].samples);
        RC_ASSERT((steps[i].after == first[i].after && steps[i].number == i % (steps.size() / 2)));
        fillers += steps[i].samples - steps[i].valid;
      }
    }
    RC_ASSERT(fillers / 2 < job.sharding.world_size);
  });
}

TEST(Promises, AStateResumesOnAnyWorldSizeAndBatchSize) {
  Check([] {
    Data data = Data::Any();
    const Origin before = data.origin();
    const Job job = Job::Any(Tail::kPad);
    const std::vector<Step> steps = job.Steps(before, 0, 1);
    const uint64_t done = Between(1, steps.size());
    State state = before.state;
    state.cursor = steps[done - 1].after;
    const std::vector<uint64_t> order = data.Order(state.cursor.epoch);

    data.request = {.state = EncodeState(state),
                    .skip_samples = data.request.skip_samples,
                    .max_samples = data.request.max_samples};
    RC_ASSERT(data.Order(state.cursor.epoch) == order);
    const uint64_t consumed = done * job.sharding.world_size * job.sharding.batch_size;
    const Cursor next = consumed < order.size() ? Cursor{before.state.cursor.epoch, consumed}
                                                : Cursor{before.state.cursor.epoch + 1, 0};
    const Job resumed = Job::Any(*rc::gen::element(Tail::kPad, Tail::kUneven));
    RC_ASSERT((resumed.Positions(data.origin(), 2) == Range(next, next.epoch + 2, order.size())));
  });
}

TEST(Promises, AWorkerThatReconnectsGoesOnWithItsOwnSteps) {
  Check([] {
    const uint64_t samples = Between(1, 200);
    Job job = Job::Any(*rc::gen::element(Tail::kPad, Tail::kDrop, Tail::kUneven));
    job.sharding.rank = Between(0, job.sharding.world_size - 1);
    const uint64_t lanes = Between(1, 4);
    const auto whole =
        Schedule::Create(samples, lanes, job.sharding, {{0, Between(0, samples - 1)}, 5, Between(0, 3), job.workers});
    RC_PRE(whole.ok());
    RC_PRE(whole->batches() > 0U);
    const uint64_t received = Between(1, whole->batches());
    const Schedule rest =
        Schedule::Create(samples, lanes, job.sharding,
                         {(*whole)[received - 1].after, 5, job.workers - 1, job.workers, whole->batches() - received})
            .value();
    RC_ASSERT(rest.batches() == whole->batches() - received);
    const auto describe = [](const Step& s) {
      return std::vector{s.epoch, s.number, s.first_position, s.samples, s.valid, s.after.position};
    };
    for (uint64_t i = 0; i < rest.batches(); ++i) RC_ASSERT(describe(rest[i]) == describe((*whole)[received + i]));
  });
}

// The pools of one lane as docs/algorithms.md defines them, with every run written out.
void CutPoolsPlainly(const Blocks& blocks, const std::vector<IdRange>& runs, uint64_t limit,
                     std::vector<std::vector<IdRange>>& pools) {
  std::vector<size_t> earliest_starts;
  uint64_t left = 0;
  for (size_t run = runs.size(); run > 0;) {
    uint64_t filled = blocks.Bytes(runs[--run]);
    while (run > 0 && filled + blocks.Bytes(runs[run - 1]) <= limit) filled += blocks.Bytes(runs[--run]);
    earliest_starts.push_back(run);
    left += filled;
  }
  for (size_t pools_left = earliest_starts.size(), run = 0; pools_left > 0; --pools_left) {
    std::vector<IdRange>& pool = pools.emplace_back(1, runs[run]);
    const size_t least_end = pools_left == 1 ? runs.size() : earliest_starts[pools_left - 2];
    uint64_t filled = blocks.Bytes(runs[run++]);
    for (; run + pools_left <= runs.size(); ++run) {
      const uint64_t bytes = blocks.Bytes(runs[run]);
      if (run >= least_end && (filled + bytes > limit || filled + bytes / 2 > left / pools_left)) break;
      filled += bytes;
      pool.push_back(runs[run]);
    }
    left -= filled;
  }
}

TEST(Promises, PoolsAreThoseOfTheDefinition) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 600; ++round) {
    const bool is_large = round % 150 < 2;  // Past the number of marks that a line keeps.
    const uint64_t row_bytes = 1 + random() % 9;
    std::vector<Segment> files(1 + random() % 6);
    uint64_t samples = 0;
    for (Segment& file : files) {
      samples += file.samples = 1 + random() % (is_large ? 300'000 : 900) + (is_large ? 200'000 : 0);
      file.bytes = file.samples * row_bytes + (round % 2 == 0 ? 0 : random() % (9 * file.samples));
      file.block_multiple = round % 2 == 0 ? 2 : 1 + random() % 4;
    }
    const uint64_t skipped = random() % 2 * (random() % samples) / 2;
    const OrderSpec spec{{skipped, samples - skipped},
                         random(),
                         {Shuffle::kBlock, 8 + random() % 4000, 1 + random() % 2 * (random() % 7)}};
    const Blocks blocks(files, spec.range, spec.settings.shuffle_bytes);
    const Permutation permutation(blocks.count(), DeriveKey({DeriveKey({spec.seed, 3}), kBlockKey}));
    const uint64_t lanes = spec.settings.lanes;
    std::vector<std::vector<IdRange>> expected;
    IdRange rest;
    for (uint64_t lane = 0, place = 0; lane < lanes; ++lane) {
      std::vector<IdRange> runs;
      for (uint64_t room = (spec.range.count + lanes - 1 - lane) / lanes; room > 0; room -= runs.back().count) {
        if (rest.count == 0) rest = blocks.Block(permutation(place++));
        runs.push_back({rest.first, std::min(room, rest.count)});
        rest = {runs.back().end(), rest.count - runs.back().count};
      }
      CutPoolsPlainly(blocks, runs, spec.settings.shuffle_bytes / lanes, expected);
    }
    CacheFolder no_folder("");
    const EpochOrder order(spec, blocks, 3, no_folder);
    ASSERT_EQ(order.pool_count(), expected.size()) << round;
    for (size_t pool = 0; pool < expected.size(); ++pool) ASSERT_TRUE(order.PoolIds(pool) == expected[pool]) << round;
  }
}

TEST(Promises, PoolsKeepToTheirSizeAndHoldTheirPositions) {
  Check([] {
    Data data = Data::Any();
    data.request.shuffle = Shuffle::kBlock;
    const OrderSpec spec = data.origin().spec;
    const Blocks blocks(data.files, spec.range, spec.settings.shuffle_bytes);
    CacheFolder no_folder("");
    const EpochOrder order(spec, blocks, 0, no_folder);
    EpochOrder::Reader reader(order);
    for (size_t pool = 0; pool < order.pool_count(); ++pool) {
      std::set<uint64_t> ids;
      uint64_t bytes = 0;
      for (const IdRange run : order.PoolIds(pool)) {
        for (uint64_t id = run.first; id < run.end(); ++id) ids.insert(id);
        bytes += blocks.Bytes(run);
      }
      RC_ASSERT(bytes <= spec.settings.shuffle_bytes / spec.settings.lanes || order.PoolIds(pool).size() == 1U);
      for (uint64_t p = order.pool(pool).first_position; p <= order.pool(pool).last_position;
           p += spec.settings.lanes) {
        RC_ASSERT(order.PoolAt(p) == pool && ids.erase(reader.IdAt(p)) == 1U);
      }
      RC_ASSERT(ids.empty());
    }
  });
}

TEST(Promises, GroupsOfConsecutiveRanksHaveLanesOfTheirOwn) {
  for (uint64_t rank = 0; rank < 32; ++rank) {
    const Schedule schedule = Schedule::Create(10'000, 4, {rank, 32, 8}, {}).value();
    EXPECT_THAT(schedule.Lanes(), ::testing::ElementsAre(rank / 8));
    EXPECT_EQ(schedule.Position(schedule[3], 5) % 4, rank / 8);
  }
}

}  // namespace
}  // namespace shardfeed::server
