#include <cuda_runtime_api.h>

#include <vector>

#include "engine.h"
#include "shardfeed/cuda.h"

namespace fashion {
namespace {

void CheckCuda(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

// All its work is on the default stream.
class GpuEngine : public Engine {
 public:
  explicit GpuEngine(const shardfeed::GroupOptions& options) : group_(Value(shardfeed::DeviceGroup::Join(options))) {
    CheckCuda(cudaSetDevice(group_.device()));
  }

  shardfeed::Group& group() override { return group_; }

  float* Allocate(size_t count) override {
    void* bytes = nullptr;
    CheckCuda(cudaMalloc(&bytes, count * sizeof(float)));
    memory_.emplace_back(bytes, cudaFree);
    CheckCuda(cudaMemset(bytes, 0, count * sizeof(float)));
    return static_cast<float*>(bytes);
  }

  void Write(std::span<const float> from, float* to) override { Copy(to, from.data(), from.size_bytes()); }
  void Read(const float* from, std::span<float> to) override { Copy(to.data(), from, to.size_bytes()); }

  void Run(Stage stage, const Network& net) override {
    LaunchStage(stage, net);
    CheckCuda(cudaGetLastError());
  }

  void Open(shardfeed::Stream stream) override {
    batches_ = Value(shardfeed::DevicePrefetcher::Create(std::move(stream), group_.device()));
  }

  std::optional<shardfeed::Batch> Next(Network& net) override {
    const std::optional<shardfeed::DeviceBatch> batch = Value(batches_->Next());
    if (!batch) return std::nullopt;
    net.images = Value(batch->values<uint8_t>("image"));
    net.labels = Value(batch->values<uint8_t>("label"));
    return batch->host;
  }

 private:
  // cudaMemcpy would wait for the collectives too, but with no deadline, and would not say if they had failed.
  void Copy(void* to, const void* from, size_t size) {
    Check(group_.Wait());
    CheckCuda(cudaMemcpy(to, from, size, cudaMemcpyDefault));
  }

  std::vector<std::unique_ptr<void, cudaError_t (*)(void*)>> memory_;
  shardfeed::DeviceGroup group_;
  std::optional<shardfeed::DevicePrefetcher> batches_;
};

}  // namespace

std::unique_ptr<Engine> MakeGpuEngine(const shardfeed::GroupOptions& options) {
  return std::make_unique<GpuEngine>(options);
}

}  // namespace fashion
