// Whole streams in one process, so that the thread sanitizer sees producers, read-ahead and the cache together.
#include "server/stream/feed.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "absl/strings/str_join.h"
#include "server/format/array/array_shard.h"
#include "server/format/array/filters.h"
#include "server/format/hdf5/hdf5_format.h"
#include "server/storage/local_file.h"
#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kRows = 4000;
constexpr uint64_t kRowsInChunk = 20;
constexpr uint64_t kRowBytes = 256;

class Collector : public Sink {
 public:
  explicit Collector(size_t patience = SIZE_MAX) : patience_(patience) {}

  bool IsOpen() override { return is_open_; }
  bool Start(const StreamStart&) override { return true; }
  bool Warn(const std::string&) override { return true; }
  bool Send(const ReadyBatch& batch) override {
    for (size_t i = 0; i < batch.step.valid; ++i) {
      EXPECT_EQ(batch.bytes.get()[i * batch.size / batch.ids.size()], static_cast<std::byte>(batch.ids[i]));
      ids.push_back(batch.ids[i]);
    }
    state = batch.state;
    is_open_ = ids.size() < patience_;
    return is_open_;
  }

  std::vector<uint64_t> ids;
  std::string state;

 private:
  const size_t patience_;
  std::atomic<bool> is_open_ = true;
};

// One file in which row i is filled with i. Its index is put in the cache, so it needs no helper and need not be HDF5.
class FeedTest : public ::testing::Test {
 protected:
  DatasetConfig WriteDataset() {
    std::string bytes;
    for (uint64_t row = 0; row < kRows; ++row) bytes.append(kRowBytes, static_cast<char>(row));
    const std::string path = folder_.Write("data.h5", bytes);
    ArrayIndex index = ArrayIndex::OfOne("x", {kRows, kRowBytes}, {0, {0, kRows / kRowsInChunk}},
                                         {{1, {{.kind = ValueKind::kNumber, .size = 1}}, {kRowsInChunk, kRowBytes}},
                                          Storage::kChunked,
                                          {{kShuffleFilter, {1}}}});
    index.chunk_count = kRows / kRowsInChunk;

    for (uint64_t i = 0; i < index.chunk_count; ++i) {
      index.chunks.push_back({i, i * kRowsInChunk * kRowBytes, kRowsInChunk * kRowBytes});
    }
    const auto source = OpenLocalFile(path, files_.descriptors).value();
    index.checksum = EndsChecksum(*source).value();
    const FormatOptions options;
    const Opening opening = store_.Prepare(source, options);
    store_.Store(opening, ArrayShard(Hdf5Format(), opening, std::move(index)));

    return {.name = "d",
            .folder = folder_.path(),
            .patterns = {{path}},
            .subsets = {{"tenth", {.fraction = std::pair(0.1, 0.2), .seed = 3}}}};
  }

  uint64_t ChunksDecoded() {
    return catalog_.Find("d", [] { return false; }).value()->chunks_decoded();
  }

  TemporaryFolder folder_;
  FileResources files_{8, "", 0, 0};
  HelperPool helpers_{"", 1};
  IndexStore store_{folder_.path() / "cache", helpers_, files_};
  ThreadPool threads_{2};
  Catalog catalog_{{WriteDataset()}, store_, threads_};
  MemoryBudget budget_{600'000};
  UnitCache cache_{budget_, 2};
  Registry registry_;
  Shares shares_{1, [] { return true; }};
  Feed feed_{{budget_, cache_, threads_, helpers_}, catalog_, registry_, shares_};
};

TEST_F(FeedTest, ConcurrentRanksShareOneReservationAndCoverTheEpochs) {
  for (const Shuffle shuffle : {Shuffle::kBlock, Shuffle::kGlobal, Shuffle::kNone}) {
    std::vector<Collector> ranks(4);
    std::vector<std::jthread> threads;
    for (uint64_t rank = 0; rank < ranks.size(); ++rank) {
      const StreamRequest request{.dataset = "d",
                                  .order = {.shuffle = shuffle, .shuffle_bytes = 300'000, .lanes = 2},
                                  .sharding = {rank, 4, 16},
                                  .epochs = 2};
      threads.emplace_back([&, rank, request] { EXPECT_EQ(ErrorOf(feed_.Stream(request, ranks[rank])), ""); });
    }
    threads.clear();
    std::vector<int> seen(kRows);
    for (const Collector& rank : ranks) {
      for (const uint64_t id : rank.ids) ++seen[id];
    }
    EXPECT_THAT(seen, ::testing::Each(2));
    EXPECT_EQ(budget_.reserved(), 0U);
  }
}

TEST_F(FeedTest, AnEpochDecodesEachChunkOnceWithRoomForOnePoolAndABit) {
  Collector collector;
  ASSERT_EQ(ErrorOf(feed_.Stream({.dataset = "d", .order = {.shuffle_bytes = 360'000}, .sharding = {.batch_size = 16}},
                                 collector)),
            "");
  EXPECT_LE(ChunksDecoded(), kRows / kRowsInChunk * 11 / 10);
}

// Stored states depend on these: on the fingerprint, the cutting into blocks, and the hashes of views.
TEST_F(FeedTest, GoldenStatesResumeTheSameSamples) {
  const auto expect = [&](const View& view, uint64_t skip_samples, const std::string& state,
                          const std::string& next_ids) {
    StreamRequest request{.dataset = "d",
                          .view = view,
                          .order = {.seed = 5, .shuffle_bytes = 200'000, .skip_samples = skip_samples},
                          .sharding = {.batch_size = 6},
                          .max_batches = 1};
    Collector first;
    Collector next;
    EXPECT_EQ(ErrorOf(feed_.Stream(request, first)), "");
    EXPECT_EQ(first.state, state);
    request.order = {.state = first.state, .skip_samples = skip_samples};
    EXPECT_EQ(ErrorOf(feed_.Stream(request, next)), "");
    EXPECT_EQ(absl::StrJoin(next.ids, " "), next_ids);
  };
  expect({}, 0, "sf1-BQLAmgwBAAYBw_jE9Ji8l6sLgbS_5A", "2948 2478 1052 3789 2108 2068");
  expect({.subset = "tenth"}, 7, "sf1-BQLAmgwBAAYBw_jE9Ji8l6sLApDHw6ziuqHdwAEDx4aMl9zj5aAXPL-BFQ",
         "2853 3450 3453 3812 3519 2312");
  expect({.window = {.length = 4}}, 0, "sf1-BQLAmgwBAAYBw_jE9Ji8l6sLBK2Aoe7yjMWkZnd1Z80",
         "3328 1558 1032 2409 3108 1968");
}

TEST_F(FeedTest, GoldenMixturesResumeTheSameSamples) {
  std::string lines;
  for (int line = 0; line < 50; ++line) {
    absl::StrAppend(&lines, "{\"x\": [", absl::StrJoin(std::vector<int>(1 + line * 7 % 9), ","), "]}\n");
  }
  const FilePatterns patterns{{folder_.Write("lists.jsonl", lines)}};
  catalog_.Apply({{.name = "a", .patterns = patterns}, {.name = "b", .patterns = patterns}}, Catalog::Reopen::kAll);
  class Ids : public Collector {
   public:
    bool Send(const ReadyBatch& batch) override {
      ids.insert(ids.end(), batch.ids.begin(), batch.ids.end());
      state = batch.state;
      return true;
    }
  };
  const auto expect = [&](const Batching& batching, const std::string& state, const std::string& next_ids) {
    StreamRequest request{
        .view = {.mixture = {{{"a", 3}, {"b", 1}}}}, .order = {.seed = 5}, .max_batches = 3, .batching = batching};
    Ids first;
    Ids next;
    EXPECT_EQ(ErrorOf(feed_.Stream(request, first)), "");
    EXPECT_EQ(first.state, state);
    request.order = {.state = first.state};
    EXPECT_EQ(ErrorOf(feed_.Stream(request, next)), "");
    EXPECT_EQ(absl::StrJoin(next.ids, " "), next_ids);
  };
  expect({.min_length = 2}, "sf1-BQKAgICABAEAAwHo2JKl87Kkpd0BBaS1pb2ls4qGdweRzamKy7_d4x__bKwb", "40 14 47");
  expect({.max_tokens = 12, .span_samples = 8}, "sf1-BQKAgICABAEAAwHo2JKl87Kkpd0BBpSs5_zf6eOozgEHn-vo3Jfqqe1HQQPLLjCY",
         "78 77 86 35 6");
  expect({.pack = 8, .end_token = 1, .overlong = Overlong::kSplit},
         "sf1-BQKAgICABAEAAwHo2JKl87Kkpd0BBpio_tnBvs_5_AEHn-vo3Jfqqe1HQQNaqq2y", "3 22 28 73");
}

// Keeps all its shared slots but one, as a client may.
class Hoarder : public Collector {
 public:
  bool SharesMemory() override { return true; }
  bool Start(const StreamStart& start) override {
    slots = start.slots;
    return true;
  }
  bool Send(const ReadyBatch& batch) override {
    EXPECT_EQ(batch.bytes.get(), slots->slot(batch.shared_slot.value()));
    if (kept.size() + 1 < slots->count()) kept.push_back(batch);
    return Collector::Send(batch);
  }

  std::shared_ptr<const SharedSlots> slots;
  std::vector<ReadyBatch> kept;
};

TEST_F(FeedTest, SharedSlotsAreAsManyAsMemoryAllowsAndThoseThatAreKeptStayAsTheyAre) {
  for (const auto& [batch_size, slots] : {std::pair(400U, 2U), std::pair(150U, 4U)}) {
    Hoarder hoarder;
    ASSERT_EQ(
        ErrorOf(feed_.Stream(
            {.dataset = "d", .order = {.shuffle = Shuffle::kNone}, .sharding = {.batch_size = batch_size}}, hoarder)),
        "");
    EXPECT_EQ(hoarder.slots->count(), slots);
    EXPECT_EQ(hoarder.ids.size(), kRows);
    for (const ReadyBatch& batch : hoarder.kept) EXPECT_EQ(*batch.bytes, static_cast<std::byte>(batch.ids[0]));
  }
  EXPECT_EQ(budget_.reserved(), 0U);
}

TEST_F(FeedTest, ABatchThatIsLargerThanASharedSlotLiesOnTheHeap) {
  Collector collector;
  const std::shared_ptr<const ResolvedView> view = feed_.Resolve("d", {}, {}, collector).value().sources[0].view;
  Gatherer gatherer({budget_, cache_, threads_, helpers_}, view);
  const auto queue =
      std::make_shared<BatchQueue>(BatchQueue::Room{.slots = 2, .shared = SharedSlots::Create(2, kRowBytes).value()});
  const ReadyBatch fits = queue->Fill({{{&gatherer, BatchPlan(*view, {7})}}}, {}).value();
  const ReadyBatch large = queue->Fill({{{&gatherer, BatchPlan(*view, {8, 9})}}}, {}).value();
  EXPECT_TRUE(fits.shared_slot);
  EXPECT_FALSE(large.shared_slot);
  EXPECT_EQ(large.bytes.get()[2 * kRowBytes - 1], std::byte{9});
}

TEST_F(FeedTest, StreamsGoOnWhileTheirDatasetIsOpenedAgainAndRemoved) {
  const DatasetConfig config = catalog_.Find("d", [] { return false; }).value()->config();
  class Reloader : public Collector {
   public:
    bool Send(const ReadyBatch& batch) override {
      on_batch(batch.step.number);
      return Collector::Send(batch);
    }
    std::function<void(uint64_t)> on_batch;
  } reloader;
  reloader.on_batch = [&](uint64_t step) {
    catalog_.Apply(step % 5 == 4 ? std::vector<DatasetConfig>() : std::vector{config}, Catalog::Reopen::kAll);
  };
  EXPECT_EQ(ErrorOf(feed_.Stream({.dataset = "d", .order = {.shuffle_bytes = 100'000}, .sharding = {.batch_size = 100}},
                                 reloader)),
            "");
  EXPECT_EQ(reloader.ids.size(), kRows);
  EXPECT_THAT(ErrorOf(feed_.Stream({.dataset = "d"}, reloader)), ::testing::HasSubstr("no dataset 'd'"));
}

TEST_F(FeedTest, AClientThatLeavesGivesEverythingBack) {
  Collector collector(100);
  const StreamRequest request{
      .dataset = "d", .order = {.shuffle_bytes = 100'000}, .sharding = {.batch_size = 16}, .epochs = 1000};
  EXPECT_TRUE(absl::IsCancelled(feed_.Stream(request, collector)));
  EXPECT_EQ(budget_.reserved(), 0U);
}

}  // namespace
}  // namespace shardfeed::server
