// What only a group or a batch on a device has.
#include <cuda_runtime_api.h>

#include <array>
#include <thread>

#include "shardfeed/cuda.h"
#include "tests/client/collective/sides/side.h"
#include "tests/client/support/daemon.h"

namespace shardfeed {
namespace {

using ::testing::HasSubstr;

class DeviceTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const absl::Status status = side::CheckAvailable(); !status.ok()) GTEST_SKIP() << status.message();
    ASSERT_EQ(cudaGetDeviceCount(&devices_), cudaSuccess);
  }

  Stream Open(const StreamOptions& options) const {
    return Client::Create({.server = daemon_.address()}).value().Open(options).value();
  }

  TestDaemon daemon_;
  int devices_ = 0;
};

// The consumer is slow and is never waited for, so a copy that does not wait for it, or for which it does not wait,
// shows.
TEST_F(DeviceTest, ABatchIsWholeOnTheDeviceWhileItsConsumerReadsIt) {
  constexpr size_t kSamples = 2 * TestDaemon::kRows;
  cudaStream_t consumer = nullptr;
  void* seen = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&consumer, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaMallocHost(&seen, kSamples * sizeof(int64_t)), cudaSuccess);
  // It starts with an epoch's short last batch, so that a slot must grow.
  const std::string near_end = Open({.rank = 0, .world_size = 1, .batch_size = 999}).Next().value()->state;
  for (const bool is_slow : {true, false}) {
    std::vector<int64_t> ids;
    DevicePrefetcher batches = DevicePrefetcher::Create(Open({.view = {.sources = true},
                                                              .rank = 0,
                                                              .world_size = 1,
                                                              .batch_size = 48,
                                                              .resume = near_end,
                                                              .epochs = 2}),
                                                        0, consumer)
                                   .value();
    while (const std::optional<DeviceBatch> batch = batches.Next().value()) {
      const cudaHostFn_t dawdle = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
      ASSERT_EQ(is_slow ? cudaLaunchHostFunc(consumer, dawdle, nullptr) : cudaSuccess, cudaSuccess);
      ASSERT_EQ(cudaMemcpyAsync(static_cast<int64_t*>(seen) + ids.size(), batch->values<int64_t>("x").value(),
                                batch->host.ids.size() * sizeof(int64_t), cudaMemcpyDeviceToHost, consumer),
                cudaSuccess);
      ids.insert(ids.end(), batch->host.ids.begin(), batch->host.ids.end());
      EXPECT_EQ(batch->fields[1], nullptr);
      EXPECT_THAT(ErrorOf(batch->values<float>("x")), HasSubstr("int64"));
      EXPECT_THAT(ErrorOf(batch->values<float>("y")), HasSubstr("no field 'y'"));
    }
    ASSERT_EQ(cudaStreamSynchronize(consumer), cudaSuccess);
    EXPECT_EQ(ids.size(), TestDaemon::kRows + 1);
    EXPECT_EQ(std::vector(static_cast<int64_t*>(seen), static_cast<int64_t*>(seen) + ids.size()), ids);
  }
  cudaFreeHost(seen);
  cudaStreamDestroy(consumer);
}

TEST_F(DeviceTest, APrefetcherPassesOnItsStreamsErrorAndCanBeDroppedEarly) {
  const StreamOptions options{.view = {.field_views = {{"x", {.cast = DType::kInt8}}}},
                              .rank = 0,
                              .world_size = 1,
                              .batch_size = 100,
                              .shuffle = Shuffle::kNone};
  DevicePrefetcher batches = DevicePrefetcher::Create(Open(options), devices_ - 1).value();
  EXPECT_TRUE(batches.Next().value());
  EXPECT_TRUE(absl::IsOutOfRange(batches.Next().status()));
  EXPECT_TRUE(DevicePrefetcher::Create(Open({.rank = 0, .world_size = 1}), 0).value().Next().ok());
  EXPECT_THAT(ErrorOf(DevicePrefetcher::Create(Open({.rank = 0, .world_size = 1}), devices_)),
              HasSubstr("there is no GPU"));
}

TEST_F(DeviceTest, PrefetchersLeaveAGraphsCaptureWhole) {
  std::array<cudaStream_t, 2> streams{};
  std::vector<DevicePrefetcher> prefetchers;
  for (cudaStream_t& stream : streams) {
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    prefetchers.push_back(
        DevicePrefetcher::Create(Open({.rank = 0, .world_size = 1, .batch_size = 10}), 0, stream).value());
  }
  ASSERT_EQ(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_THAT(ErrorOf(prefetchers[0].Next()), HasSubstr("is capturing a graph"));
  for (int step = 0; step < 10; ++step) EXPECT_EQ(ErrorOf(prefetchers[1].Next()), "");  // So its thread is at work.
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(streams[0], &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  EXPECT_EQ(prefetchers[0].Next().value()->host.step, 0);
  prefetchers.clear();
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
}

TEST_F(DeviceTest, ThePerThreadStreamIsRefused) {
  DeviceGroup group = DeviceGroup::Join({.rank = 0, .world_size = 1}).value();
  EXPECT_THAT(ErrorOf(group.Barrier(cudaStreamPerThread)), HasSubstr("give an ordinary one"));
}

TEST_F(DeviceTest, HostMemoryIsRefused) {
  DeviceGroup group = DeviceGroup::Join({.rank = 0, .world_size = 1}).value();
  float value = 0;
  EXPECT_THAT(ErrorOf(group.AllReduce({&value, 1})), HasSubstr("not in the memory of GPU 0"));
}

TEST_F(DeviceTest, OneProcessDrivesSeveralDevicesAndKeepsItsCurrentOne) {
  if (devices_ < 2) GTEST_SKIP() << "there is only one GPU";
  setenv("SHARDFEED_RENDEZVOUS", daemon_.address().c_str(), 1);
  std::vector<std::jthread> threads;
  threads.reserve(2);
  for (int rank = 0; rank < 2; ++rank) {
    threads.emplace_back([&, rank] {
      DeviceGroup group = DeviceGroup::Join({.rank = rank, .world_size = 2}).value();
      EXPECT_EQ(group.device(), rank);
      EXPECT_THAT(group.AllGatherBytes(std::string(rank, 'x')).value(), ::testing::ElementsAre("", "x"));
      int current = -1;
      cudaGetDevice(&current);
      EXPECT_EQ(current, 0);
    });
  }
}

}  // namespace
}  // namespace shardfeed
