#include <cuda_runtime_api.h>

#include <cstdlib>
#include <stdexcept>

#include "shardfeed/cuda.h"
#include "tests/client/collective/sides/side.h"

namespace shardfeed::side {
namespace {

thread_local cudaStream_t stream = nullptr;

void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

absl::Status CheckAvailable() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0 ? absl::OkStatus()
                                                                : absl::NotFoundError("there is no GPU");
}

absl::StatusOr<Group> Join(const GroupOptions& options) {
  int count = 0;
  cudaGetDeviceCount(&count);
  std::optional<int> device;
  // NCCL refuses two ranks on one GPU of one host, so with too few GPUs each rank poses as a host.
  if (const char* size = std::getenv("WORLD_SIZE"); count > 0 && size != nullptr && std::stoi(size) > count) {
    const std::string rank = std::getenv("RANK");
    device = std::stoi(rank) % count;
    setenv("NCCL_HOSTID", ("rank-" + rank).c_str(), 1);
  }
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_DEBUG_FILE", "/dev/stderr", 0);  // Standard output is the test's.
  absl::StatusOr<DeviceGroup> group = DeviceGroup::Join(options, device);
  if (!group.ok()) return group.status();
  Check(cudaSetDevice(group->device()));
  if (stream == nullptr) Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Group(*std::move(group));
}

DeviceStream Stream() { return stream; }

std::shared_ptr<std::byte> Allocate(size_t size) {
  void* bytes = nullptr;
  Check(cudaMalloc(&bytes, size + 1));
  return {static_cast<std::byte*>(bytes), cudaFree};
}

void Copy(const void* from, void* to, size_t size) {
  if (size > 0) Check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream));
  Check(cudaStreamSynchronize(stream));
}

}  // namespace shardfeed::side
