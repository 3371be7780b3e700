// The calls of CUDA's runtime that the library makes, in host memory. Each stream is a thread that takes its time, so
// work that is not ordered by an event goes wrong as it would on a GPU. It shows nothing about the kernels or the real
// runtime.
#include "tests/client/cuda/simulation/runtime.h"

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "client/cuda/kernels.h"

namespace {

constexpr int kDevices = 8;
thread_local int current_device = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
std::atomic<cudaStream_t> capturing = nullptr;
std::atomic<bool> is_capture_spoilt = false;

// For the calls that CUDA forbids to all threads during a capture.
void DisturbCapture() {
  if (capturing != nullptr && capture_mode != cudaStreamCaptureModeRelaxed) is_capture_spoilt = true;
}

// It is never destroyed, since the streams' threads run until the process ends.
struct World {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<const std::byte*, std::pair<size_t, int>> allocations;  // Each one's size and device.
  std::map<int, CUstream_st*> default_streams;
};
World& world = *new World;

}  // namespace

struct CUstream_st {
  CUstream_st() {
    std::thread([this] {
      std::unique_lock lock(world.mutex);
      while (true) {
        world.changed.wait(lock, [this] { return !queue.empty(); });
        const std::function<void()> work = queue.front();
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        work();
        lock.lock();
        queue.pop_front();
        world.changed.notify_all();
      }
    }).detach();
  }

  const int device = current_device;
  std::deque<std::function<void()>> queue;
};

struct CUevent_st {
  const int device = current_device;
  std::shared_ptr<bool> is_done = std::make_shared<bool>(true);  // Of the latest recording.
};

namespace {

// With the mutex held.
CUstream_st& Resolve(cudaStream_t stream) {
  if (stream != nullptr) return *stream;
  CUstream_st*& own = world.default_streams[current_device];
  return *(own == nullptr ? own = new CUstream_st : own);
}

}  // namespace

cudaError_t shardfeed::simulation::Enqueue(cudaStream_t stream, std::function<void()> work) {
  std::lock_guard lock(world.mutex);
  if (Resolve(stream).device != current_device) return cudaErrorInvalidResourceHandle;
  Resolve(stream).queue.push_back(std::move(work));
  world.changed.notify_all();
  return cudaSuccess;
}

namespace simulation = shardfeed::simulation;

cudaError_t shardfeed::LoadKernels() { return cudaSuccess; }

cudaError_t shardfeed::LaunchMove(const Piece* pieces, size_t count, NumberType type, double denominator,
                                  cudaStream_t stream) {
  return simulation::Enqueue(stream, [type, denominator, all = std::vector(pieces, pieces + count)] {
    WithNumberType(type, [&]<typename T>(T) {
      for (const Piece& piece : all) {
        for (size_t i = 0; i < piece.count; ++i) {
          static_cast<T*>(piece.to)[i] = Divide(static_cast<const T*>(piece.from)[i], denominator);
        }
      }
    });
  });
}

const char* cudaGetErrorString(cudaError_t) { return "a simulated error"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = kDevices, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = current_device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return current_device = device, cudaSuccess; }

// A context is a place in this, by its device.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,  // NOLINT(google-runtime-int)
                                             cudaDriverEntryPointQueryResult*) {
  static char contexts[kDevices];
  int (*const get)(void**) = [](void** context) { return *context = contexts + current_device, 0; };
  int (*const set)(void*) = [](void* context) {
    return current_device = static_cast<int>(static_cast<char*>(context) - contexts), 0;
  };
  *function = name == std::string("cuCtxGetCurrent") ? reinterpret_cast<void*>(get) : reinterpret_cast<void*>(set);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** bytes, size_t size) {
  DisturbCapture();
  return *bytes = std::memset(new std::byte[size], 0xAB, size), cudaSuccess;
}
cudaError_t cudaFreeHost(void* bytes) { return delete[] static_cast<std::byte*>(bytes), cudaSuccess; }

cudaError_t cudaMalloc(void** bytes, size_t size) {
  cudaMallocHost(bytes, size);
  std::lock_guard lock(world.mutex);
  world.allocations[static_cast<std::byte*>(*bytes)] = {size, current_device};
  return cudaSuccess;
}

cudaError_t cudaFree(void* bytes) {
  std::lock_guard lock(world.mutex);
  const auto allocation = world.allocations.extract(static_cast<std::byte*>(bytes));
  std::memset(bytes, 0xCD, allocation.mapped().first);  // And it is leaked, so that a late use gives a wrong value.
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** bytes, size_t size, cudaStream_t) { return cudaMalloc(bytes, size); }
cudaError_t cudaFreeAsync(void* bytes, cudaStream_t stream) {
  return simulation::Enqueue(stream, [bytes] { cudaFree(bytes); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  std::lock_guard lock(world.mutex);
  *attributes = {};
  const auto* const byte = static_cast<const std::byte*>(pointer);
  auto found = world.allocations.upper_bound(byte);
  if (found == world.allocations.begin() || (--found, byte >= found->first + found->second.first)) return cudaSuccess;
  attributes->type = cudaMemoryTypeDevice;
  attributes->device = found->second.second;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  return simulation::Enqueue(stream, [=] { std::memcpy(to, from, size); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return simulation::Enqueue(stream, [=] { function(argument); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return *stream = new CUstream_st, cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return capturing = stream, cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*) {
  capturing = nullptr;
  return is_capture_spoilt.exchange(false) ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaSuccess; }

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = stream != nullptr && stream == capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  std::lock_guard lock(world.mutex);
  return Resolve(stream).queue.empty() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  std::unique_lock lock(world.mutex);
  world.changed.wait(lock, [&] { return Resolve(stream).queue.empty(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event->device != current_device) return cudaErrorInvalidResourceHandle;
  event->is_done = std::make_shared<bool>(false);
  return simulation::Enqueue(stream, [is_done = event->is_done] {
    std::lock_guard lock(world.mutex);
    *is_done = true;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  DisturbCapture();
  std::lock_guard lock(world.mutex);
  return *event->is_done ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return simulation::Enqueue(stream, [is_done = event->is_done] {
    std::unique_lock lock(world.mutex);
    world.changed.wait(lock, [&] { return *is_done; });
  });
}
