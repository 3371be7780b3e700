// CUDA's runtime, with statuses and owners.
#ifndef SHARDFEED_CLIENT_CUDA_RUNTIME_H_
#define SHARDFEED_CLIENT_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <chrono>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace shardfeed {

absl::Status FromCuda(cudaError_t error, absl::string_view doing);

// At least 1. With no GPU or driver, the error says so.
absl::StatusOr<int> CountDevices();

absl::Status CheckDevice(int device);

// Makes a device the thread's current one for a scope. It restores the driver's context, since cudaSetDevice would give
// a thread that had none a context on device 0.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  ~OnDevice();

  const absl::Status& status() const { return status_; }

 private:
  std::optional<void*> before_;
  absl::Status status_;
};

// For a background thread: without this, its allocations and queries spoil a graph that another thread is capturing.
void WorkBesideCaptures();

absl::StatusOr<bool> IsCapturing(cudaStream_t stream);

template <auto Release>
struct Releaser {
  template <typename T>
  void operator()(T* handle) const {
    Release(handle);
  }
};

using OwnedEvent = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;
using OwnedStream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;
using DeviceBytes = std::unique_ptr<std::byte, Releaser<cudaFree>>;
using PinnedBytes = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;

// On the current device.
absl::StatusOr<OwnedEvent> MakeEvent();
absl::StatusOr<OwnedStream> MakeSideStream();
absl::StatusOr<DeviceBytes> AllocateOnDevice(size_t size);
absl::StatusOr<PinnedBytes> AllocatePinned(size_t size);

// Whether an event or a stream is done, given what its query returned.
absl::StatusOr<bool> IsDone(cudaError_t query);

// Asks again and again, at first without sleeping, until the answer is yes or an error.
absl::Status Poll(std::chrono::steady_clock::time_point deadline, absl::FunctionRef<absl::StatusOr<bool>()> is_done);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CUDA_RUNTIME_H_
