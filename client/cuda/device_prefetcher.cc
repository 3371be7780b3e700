#include <array>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "client/cuda/runtime.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "shardfeed/cuda.h"

namespace shardfeed {
namespace {

constexpr uint64_t kAlignment = 256;  // As cudaMalloc's.

uint64_t CopiedBytes(const Tensor& tensor) { return DTypeSize(tensor.dtype()) == 0 ? 0 : tensor.bytes().size(); }

}  // namespace

// Two slots, which a thread fills in turn.
class DevicePrefetcher::Slots {
 public:
  Slots(Stream stream, int device, DeviceStream consumer)
      : stream_(std::move(stream)), device_(device), consumer_(consumer) {}

  absl::Status Start() {
    const OnDevice on(device_);
    SF_RETURN_IF_ERROR(on.status());
    SF_ASSIGN_OR_RETURN(side_, MakeSideStream());
    for (Slot& slot : slots_) {
      SF_ASSIGN_OR_RETURN(slot.copied, MakeEvent());
      SF_ASSIGN_OR_RETURN(slot.consumed, MakeEvent());
    }
    thread_ = std::thread(&Slots::Run, this);
    return absl::OkStatus();
  }

  ~Slots() {
    if (!thread_.joinable()) return;
    {
      std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    changed_.notify_all();
    stream_.Cancel();
    thread_.join();
    const OnDevice on(device_);
    cudaStreamSynchronize(consumer_);
    for (const Slot& slot : slots_) {
      if (slot.on_device != nullptr) cudaFreeAsync(slot.on_device, side_.get());
    }
    cudaStreamSynchronize(side_.get());
    slots_ = {};
    side_.reset();
  }

  absl::StatusOr<std::optional<DeviceBatch>> Next() {
    const OnDevice on(device_);
    SF_RETURN_IF_ERROR(on.status());
    SF_ASSIGN_OR_RETURN(const bool is_capturing, IsCapturing(consumer_));
    if (is_capturing) {
      return FailedPrecondition(
          "the prefetcher's stream is capturing a graph, which would read this one batch at every launch; take each "
          "batch outside the capture, and copy it to the memory that the graph reads");
    }
    std::unique_lock lock(mutex_);
    if (released_ < taken_) {
      SF_RETURN_IF_ERROR(FromCuda(cudaEventRecord(SlotOf(released_).consumed.get(), consumer_),
                                  "recording an event on the stream, which must be the prefetcher's device's"));
      ++released_;
      changed_.notify_all();
    }
    changed_.wait(lock, [this] { return taken_ < filled_ || end_; });
    if (taken_ == filled_) {
      if (!end_->ok()) return *end_;
      return std::nullopt;
    }
    Slot& slot = SlotOf(taken_);
    SF_RETURN_IF_ERROR(FromCuda(cudaStreamWaitEvent(consumer_, slot.copied.get(), 0), "ordering the stream"));
    ++taken_;
    return std::exchange(slot.batch, {});
  }

 private:
  struct Slot {
    uint64_t capacity = 0;
    std::vector<PinnedBytes> pinned;  // The last is in use. Freeing an outgrown one would wait for the whole device.
    void* on_device = nullptr;
    OwnedEvent copied;    // Before the pinned memory is written again.
    OwnedEvent consumed;  // Before the device's is.
    DeviceBatch batch;
  };

  Slot& SlotOf(uint64_t batch) { return slots_[batch % slots_.size()]; }

  void Run() {
    const absl::Status status = FillAll();
    std::lock_guard lock(mutex_);
    end_ = status;
    changed_.notify_all();
  }

  absl::Status FillAll() {
    SF_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device_), "choosing the device"));
    WorkBesideCaptures();
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return is_stopping_ || filled_ < released_ + slots_.size(); });
      if (is_stopping_) return absl::OkStatus();
      Slot& slot = SlotOf(filled_);
      lock.unlock();
      SF_ASSIGN_OR_RETURN(std::optional<Batch> batch, stream_.Next());
      if (!batch) return absl::OkStatus();
      SF_RETURN_IF_ERROR(Fill(slot, *std::move(batch)));
      lock.lock();
      ++filled_;
      changed_.notify_all();
    }
  }

  // An event that was never recorded counts as complete, so a slot's first use waits for nothing.
  absl::Status Fill(Slot& slot, Batch batch) {
    SF_RETURN_IF_ERROR(Poll(std::chrono::steady_clock::time_point::max(), [&]() -> absl::StatusOr<bool> {
      if (std::lock_guard lock(mutex_); is_stopping_) return absl::CancelledError("the prefetcher was destroyed");
      return IsDone(cudaEventQuery(slot.copied.get()));
    }));
    SF_RETURN_IF_ERROR(FromCuda(cudaStreamWaitEvent(side_.get(), slot.consumed.get(), 0), "ordering the side stream"));
    uint64_t size = 0;
    for (const Batch::Field& field : batch.fields) size += RoundUp(CopiedBytes(field.tensor), kAlignment);
    if (size > slot.capacity) SF_RETURN_IF_ERROR(Grow(slot, size));
    std::vector<const void*> copies;
    uint64_t offset = 0;
    for (const Batch::Field& field : batch.fields) {
      const uint64_t bytes = CopiedBytes(field.tensor);
      copies.push_back(bytes == 0 ? nullptr : static_cast<std::byte*>(slot.on_device) + offset);
      if (bytes > 0) std::memcpy(slot.pinned.back().get() + offset, field.tensor.bytes().data(), bytes);
      offset += RoundUp(bytes, kAlignment);
    }
    if (size > 0) {
      SF_RETURN_IF_ERROR(
          FromCuda(cudaMemcpyAsync(slot.on_device, slot.pinned.back().get(), size, cudaMemcpyHostToDevice, side_.get()),
                   "copying a batch"));
    }
    slot.batch.host = std::move(batch);
    slot.batch.fields = std::move(copies);
    return FromCuda(cudaEventRecord(slot.copied.get(), side_.get()), "recording an event");
  }

  // The side stream already waits for the old memory's consumer.
  absl::Status Grow(Slot& slot, uint64_t size) {
    const uint64_t capacity = slot.capacity == 0 ? size : std::max(size, 2 * slot.capacity);
    if (void* const old = std::exchange(slot.on_device, nullptr)) {
      SF_RETURN_IF_ERROR(FromCuda(cudaFreeAsync(old, side_.get()), "freeing"));
    }
    SF_RETURN_IF_ERROR(
        FromCuda(cudaMallocAsync(&slot.on_device, capacity, side_.get()), "allocating room for a batch"));
    SF_ASSIGN_OR_RETURN(slot.pinned.emplace_back(), AllocatePinned(capacity));
    slot.capacity = capacity;
    return absl::OkStatus();
  }

  Stream stream_;
  const int device_;
  DeviceStream consumer_;
  OwnedStream side_;
  std::array<Slot, 2> slots_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t filled_ = 0;  // Batches, each of which is filled, taken and released in that order.
  uint64_t taken_ = 0;
  uint64_t released_ = 0;
  std::optional<absl::Status> end_;
  bool is_stopping_ = false;
  std::thread thread_;
};

absl::StatusOr<size_t> DeviceBatch::Find(absl::string_view name) const {
  for (size_t place = 0; place < host.fields.size(); ++place) {
    if (host.fields[place].name == name) return place;
  }
  return host.field(name).status();
}

absl::StatusOr<DevicePrefetcher> DevicePrefetcher::Create(Stream stream, int device, DeviceStream consumer) {
  SF_RETURN_IF_ERROR(CheckDevice(device));
  auto slots = std::make_unique<Slots>(std::move(stream), device, consumer);
  SF_RETURN_IF_ERROR(slots->Start());
  return DevicePrefetcher(std::move(slots));
}

DevicePrefetcher::DevicePrefetcher(std::unique_ptr<Slots> slots) : slots_(std::move(slots)) {}
DevicePrefetcher::DevicePrefetcher(DevicePrefetcher&& other) noexcept = default;
DevicePrefetcher& DevicePrefetcher::operator=(DevicePrefetcher&& other) noexcept = default;
DevicePrefetcher::~DevicePrefetcher() = default;

absl::StatusOr<std::optional<DeviceBatch>> DevicePrefetcher::Next() { return slots_->Next(); }

}  // namespace shardfeed
