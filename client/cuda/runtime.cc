#include "client/cuda/runtime.h"

#include <thread>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

namespace {

// Looked up, so that the library loads where there is no driver.
struct ContextCalls {
  int (*get)(void** context) = nullptr;
  int (*set)(void* context) = nullptr;
};

const ContextCalls& Contexts() {
  constexpr unsigned kVersion = 12000;
  static const ContextCalls calls = [] {
    ContextCalls found;
    cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", reinterpret_cast<void**>(&found.get), kVersion,
                                     cudaEnableDefault);
    cudaGetDriverEntryPointByVersion("cuCtxSetCurrent", reinterpret_cast<void**>(&found.set), kVersion,
                                     cudaEnableDefault);
    return found;
  }();
  return calls;
}

}  // namespace

absl::Status FromCuda(cudaError_t error, absl::string_view doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or the next kernel's launch would seem to have failed.
  const std::string what = absl::StrCat("CUDA failed in ", doing, ": ", cudaGetErrorString(error));
  if (error == cudaErrorMemoryAllocation) {
    return ResourceExhausted(what, "; free some, or use smaller batches or buffers");
  }
  return absl::InternalError(what + "; it may stem from earlier work, which CUDA_LAUNCH_BLOCKING=1 would show");
}

absl::StatusOr<int> CountDevices() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  return FailedPrecondition("there is no usable GPU (",
                            cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error),
                            "); check nvidia-smi and CUDA_VISIBLE_DEVICES, or work in host memory");
}

absl::Status CheckDevice(int device) {
  SF_ASSIGN_OR_RETURN(const int count, CountDevices());
  if (device >= 0 && device < count) return absl::OkStatus();
  return InvalidArgument("there is no GPU ", device, ", of ", count,
                         " that are visible; start fewer ranks on this host, or check CUDA_VISIBLE_DEVICES");
}

OnDevice::OnDevice(int device) {
  void* context = nullptr;
  if (Contexts().get == nullptr || Contexts().set == nullptr || Contexts().get(&context) != 0) {
    status_ = absl::InternalError("CUDA's driver does not tell the current context; check nvidia-smi");
    return;
  }
  before_ = context;
  status_ = FromCuda(cudaSetDevice(device), "choosing the device");
}

OnDevice::~OnDevice() {
  if (before_) Contexts().set(*before_);
}

void WorkBesideCaptures() {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
}

absl::StatusOr<bool> IsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  SF_RETURN_IF_ERROR(FromCuda(cudaStreamIsCapturing(stream, &capture), "looking at the stream"));
  return capture != cudaStreamCaptureStatusNone;
}

absl::StatusOr<OwnedEvent> MakeEvent() {
  cudaEvent_t event = nullptr;
  SF_RETURN_IF_ERROR(FromCuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event"));
  return OwnedEvent(event);
}

absl::StatusOr<OwnedStream> MakeSideStream() {
  cudaStream_t stream = nullptr;
  SF_RETURN_IF_ERROR(FromCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream"));
  return OwnedStream(stream);
}

absl::StatusOr<DeviceBytes> AllocateOnDevice(size_t size) {
  void* bytes = nullptr;
  SF_RETURN_IF_ERROR(FromCuda(cudaMalloc(&bytes, size), "allocating " + FormatSize(size)));
  return DeviceBytes(static_cast<std::byte*>(bytes));
}

absl::StatusOr<PinnedBytes> AllocatePinned(size_t size) {
  void* bytes = nullptr;
  SF_RETURN_IF_ERROR(FromCuda(cudaMallocHost(&bytes, size), "pinning " + FormatSize(size)));
  return PinnedBytes(static_cast<std::byte*>(bytes));
}

absl::StatusOr<bool> IsDone(cudaError_t query) {
  if (query == cudaErrorNotReady) return false;
  SF_RETURN_IF_ERROR(FromCuda(query, "queued work"));
  return true;
}

absl::Status Poll(std::chrono::steady_clock::time_point deadline, absl::FunctionRef<absl::StatusOr<bool>()> is_done) {
  constexpr std::chrono::milliseconds kSpin(2);
  for (const auto start = std::chrono::steady_clock::now();;) {
    SF_ASSIGN_OR_RETURN(const bool done, is_done());
    if (done) return absl::OkStatus();
    const auto now = std::chrono::steady_clock::now();
    if (now >= deadline) return absl::DeadlineExceededError("the device did not finish in time; check nvidia-smi");
    now - start < kSpin ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace shardfeed
