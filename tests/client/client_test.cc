// The public API, through the shared library, against a real daemon.
#include "shardfeed/client.h"

#include <fstream>
#include <thread>

#include "absl/strings/match.h"
#include "tests/client/support/daemon.h"

namespace shardfeed {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr uint64_t kRows = TestDaemon::kRows;

std::vector<int64_t> Values(const Batch& batch) {
  const std::span<const int64_t> values = batch.field("x").value().values<int64_t>().value();
  return {values.begin(), values.end()};
}

class ClientTest : public ::testing::Test {
 protected:
  Client Connect(uint64_t prefetch_bytes = 1 << 20) const {
    return Client::Create({.server = address_, .prefetch_bytes = prefetch_bytes}).value();
  }

  TestDaemon daemon_;
  const std::string address_ = daemon_.address();
};

TEST(Client, KeepsItsVersionUntilAStreamTakesNewFiles) {
  TestDaemon daemon("{\"x\": 1}\n{\"x\": 2}\n");
  const Client client = Client::Create({.server = daemon.address()}).value();
  EXPECT_EQ(client.Describe("default").value().samples, 2U);
  daemon.Grow("{\"x\": 0}\n");
  const std::array<uint64_t, 1> first = {0};
  EXPECT_THAT(Values(client.Fetch("default", first).value()), ElementsAre(1));
  EXPECT_EQ(client.Open({.batch_size = 1, .epoch = 1}).value().batches(), 2U);

  const Stream stream = client.Open({.batch_size = 1, .epochs = 2, .new_files = NewFiles::kNextEpoch}).value();
  EXPECT_EQ(stream.steps_per_epoch(), 3U);
  EXPECT_EQ(stream.batches(), kUncounted);
  EXPECT_THAT(Values(client.Fetch("default", first).value()), ElementsAre(0));
}

TEST_F(ClientTest, ManyStreamsWorkOnManyThreads) {
  const Client client = Connect();
  std::vector<std::vector<uint64_t>> ids(8);
  std::vector<std::jthread> threads;
  for (uint64_t rank = 0; rank < ids.size(); ++rank) {
    threads.emplace_back([&, rank] {
      Stream stream = client.Open({.rank = rank, .world_size = 8, .batch_size = 7}).value();
      EXPECT_EQ(stream.batches(), 18U);
      while (const std::optional<Batch> batch = stream.Next().value()) {
        EXPECT_THAT(Values(*batch), ::testing::ElementsAreArray(batch->ids));
        ids[rank].insert(ids[rank].end(), batch->ids.begin(), batch->ids.end());
      }
      EXPECT_FALSE(stream.Next().value());
    });
  }
  threads.clear();
  std::vector<int> seen(kRows);
  for (const std::vector<uint64_t>& rank : ids) {
    for (const uint64_t id : rank) ++seen[id];
  }
  EXPECT_THAT(seen, ::testing::Each(1));
}

TEST(ClientBatching, BudgetsPackingAndMixturesAreReachable) {
  const TestDaemon daemon(R"({"x": [1, 2, 3]}
{"x": [4]}
{"x": [5, 6, 7, 8, 9]}
{"x": [10, 11]})");
  const Client client = Client::Create({.server = daemon.address()}).value();
  StreamOptions options{.rank = 0, .world_size = 1};
  options.batching = {.max_length = 3, .max_tokens = 9};
  options.count_steps = true;
  Stream budgeted = client.Open(options).value();
  EXPECT_EQ(budgeted.steps_per_epoch(), 1U);
  EXPECT_EQ(budgeted.left_out(), 1U);
  const Batch sorted = budgeted.Next().value().value();
  EXPECT_THAT(Values(sorted), ElementsAre(4, 0, 0, 10, 11, 0, 1, 2, 3));
  EXPECT_EQ(sorted.fields[0].step_tokens, 6U);

  options.batching = {.pack = 15, .end_token = -1};
  options.view.mixture.sources["default"] = 1;
  const Batch packed = client.Open(options).value().Next().value().value();
  EXPECT_THAT(Values(packed), ElementsAre(5, 6, 7, 8, 9, -1, 1, 2, 3, -1, 10, 11, -1, 4, -1));
  EXPECT_THAT(packed.sources, ElementsAre(0, 0, 0, 0));
}

TEST_F(ClientTest, ATensorOutlivesItsBatchStreamAndClient) {
  std::optional<Tensor> kept;
  {
    Stream stream = Connect(0).Open({.rank = 0, .world_size = 1, .batch_size = 2, .shuffle = Shuffle::kNone}).value();
    kept = stream.Next().value()->field("x").value();
    while (stream.Next().value()) continue;
  }
  EXPECT_EQ(kept->values<int64_t>().value()[1], 1);
  EXPECT_THAT(kept->shape(), ElementsAre(2));
}

TEST_F(ClientTest, KeepingEveryBatchStallsNeitherTransport) {
  for (const Transport transport : {Transport::kAuto, Transport::kGrpc}) {
    const Client client = Client::Create({.server = address_, .transport = transport}).value();
    Stream stream = client.Open({.rank = 0, .world_size = 1, .batch_size = 2}).value();
    std::vector<Batch> kept;
    while (std::optional<Batch> batch = stream.Next().value()) kept.push_back(*std::move(batch));
    EXPECT_EQ(kept.size(), kRows / 2);
    for (const Batch& batch : kept) EXPECT_THAT(Values(batch), ::testing::ElementsAreArray(batch.ids));
    std::ifstream maps("/proc/self/maps");
    EXPECT_EQ(absl::StrContains(std::string(std::istreambuf_iterator(maps), {}), "memfd:shardfeed"),
              transport == Transport::kAuto);
  }
}

TEST_F(ClientTest, AStreamGoesOnAfterARestartAndCanBeCancelledWhileItWaits) {
  Stream stream =
      Connect(0)
          .Open({.rank = 0, .world_size = 1, .batch_size = kRows, .shuffle = Shuffle::kNone, .epochs = 1'000'000})
          .value();
  for (uint64_t epoch = 0; epoch < 3000; ++epoch) {
    ASSERT_EQ(stream.Next().value()->epoch, epoch);
    if (epoch != 10) continue;
    daemon_.Kill();
    daemon_.Start();
  }
  daemon_.Kill();
  std::jthread trainer([&] {
    absl::Status status;
    while (status.ok()) status = stream.Next().status();
    EXPECT_TRUE(absl::IsCancelled(status));
  });
  stream.Cancel();
}

TEST_F(ClientTest, FetchesAndDescribesThroughAView) {
  const Client client = Connect();
  const View view{
      .field_views = {{"x", {.cast = DType::kFloat32, .rename = "y"}}}, .window = {.length = 3}, .sources = true};
  const Schema schema = client.Describe("default", view).value();
  EXPECT_EQ(schema.samples, kRows - 2);
  EXPECT_EQ(schema.fields[0].name, "y");
  EXPECT_THAT(schema.fields[0].shape, ElementsAre(3));

  const Batch batch = client.Fetch("default", std::vector<uint64_t>{7, 2}, view).value();
  const std::span<const float> values = batch.field("y").value().values<float>().value();
  EXPECT_THAT(std::vector(values.begin(), values.end()), ElementsAre(7, 8, 9, 2, 3, 4));
  EXPECT_THAT(batch.field("source_file").value().strings().value(), ElementsAre("data.h5", "data.h5"));
  EXPECT_THAT(ErrorOf(batch.field("x")), HasSubstr("choose from 'y', "));
}

TEST_F(ClientTest, RefusalsKeepTheirCodesAndWarningsReachTheCallback) {
  const Client client = Connect();
  EXPECT_TRUE(absl::IsNotFound(client.Open({.dataset = "other"}).status()));
  EXPECT_TRUE(absl::IsOutOfRange(client.Fetch("default", std::vector<uint64_t>{kRows}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(client.GetLengths("default", "x").status()));

  std::string warning;
  const Client listener =
      Client::Create({.server = address_, .on_warning = [&](absl::string_view text) { warning = std::string(text); }})
          .value();
  const Stream first = client.Open({.rank = 0, .world_size = 2, .seed = 1}).value();
  ASSERT_TRUE(listener.Open({.rank = 1, .world_size = 2, .seed = 2}).value().Next().ok());
  EXPECT_THAT(warning, HasSubstr("seed 2"));
}

}  // namespace
}  // namespace shardfeed
