#include <algorithm>
#include <array>
#include <cstring>

#include "client/cuda/communicator.h"
#include "client/cuda/kernels.h"
#include "client/cuda/runtime.h"
#include "common/status.h"
#include "shardfeed/cuda.h"

namespace shardfeed {
namespace {

// In the order of NumberType and Reduction.
constexpr std::array kTypes = {ncclFloat32, ncclFloat64, ncclFloat16, ncclBfloat16, ncclInt32, ncclInt64};
constexpr std::array kReductions = {ncclSum, ncclMin, ncclMax};

class NcclBackend : public Backend {
 public:
  explicit NcclBackend(std::optional<int> device) : wanted_device_(device) {}

  ~NcclBackend() override {
    if (latest_ == nullptr) return;
    const OnDevice on(device_);
    if (!communicator_.Close()) {  // Freeing would wait for its kernels.
      static_cast<void>(buffer_.release());
      static_cast<void>(staging_.release());
    }
    buffer_.reset();
    staging_.reset();
    latest_.reset();
  }

  int device() const { return device_; }
  std::string name() const override { return "NCCL"; }
  uint64_t direct_bytes() const override { return 8 << 20; }

  absl::StatusOr<std::vector<std::string>> Offer(uint64_t rank, uint64_t world_size, const std::string&) override {
    SF_RETURN_IF_ERROR(CheckDevice(wanted_device_.value_or(0)));
    rank_ = rank;
    if (rank != 0) return std::vector<std::string>();
    ncclUniqueId id;  // Making it starts a listener in this process.
    SF_RETURN_IF_ERROR(FromNccl(ncclGetUniqueId(&id)));
    return std::vector(world_size, std::string(id.internal, sizeof(id.internal)));
  }

  absl::StatusOr<std::byte*> Connect(const std::vector<std::string>& offers, uint64_t local_rank, uint64_t buffer_bytes,
                                     Deadline deadline) override {
    ncclUniqueId id;
    if (offers[0].size() != sizeof(id.internal)) {
      return FailedPrecondition("rank 0's NCCL id is malformed; run one version on all ranks");
    }
    offers[0].copy(id.internal, sizeof(id.internal));
    // A scheduler may show each rank its own GPU alone.
    SF_ASSIGN_OR_RETURN(const int visible, CountDevices());
    device_ = wanted_device_.value_or(visible == 1 ? 0 : static_cast<int>(std::min<uint64_t>(local_rank, INT_MAX)));
    SF_RETURN_IF_ERROR(CheckDevice(device_));
    const OnDevice on(device_);
    SF_RETURN_IF_ERROR(on.status());
    SF_RETURN_IF_ERROR(FromCuda(LoadKernels(), "loading the kernels"));
    SF_ASSIGN_OR_RETURN(latest_, MakeEvent());
    SF_ASSIGN_OR_RETURN(buffer_, AllocateOnDevice(buffer_bytes));
    SF_ASSIGN_OR_RETURN(staging_, AllocatePinned(buffer_bytes));
    SF_RETURN_IF_ERROR(
        communicator_.Connect(device_, id, static_cast<int>(rank_), static_cast<int>(offers.size()), deadline));
    return buffer_.get();
  }

  absl::Status Check(const Array& array) override {
    const OnDevice on(device_);
    SF_RETURN_IF_ERROR(on.status());
    cudaPointerAttributes where{};
    SF_RETURN_IF_ERROR(FromCuda(cudaPointerGetAttributes(&where, array.data), "looking at a pointer"));
    if (where.type == cudaMemoryTypeManaged || (where.type == cudaMemoryTypeDevice && where.device == device_)) {
      return absl::OkStatus();
    }
    return InvalidArgument("an array is not in the memory of GPU ", device_,
                           "; copy it there, or use a Group for host memory");
  }

  absl::Status AllReduce(const Array& array, Reduction reduction, const Call& call) override {
    return Collective(call, [&](ncclComm_t communicator) {
      return ncclAllReduce(array.data, array.data, array.count, kTypes[static_cast<size_t>(array.type)],
                           kReductions[static_cast<size_t>(reduction)], communicator, call.stream);
    });
  }

  absl::Status Broadcast(void* data, size_t size, uint64_t root, const Call& call) override {
    return Collective(call, [&](ncclComm_t communicator) {
      return ncclBroadcast(data, data, size, ncclUint8, static_cast<int>(root), communicator, call.stream);
    });
  }

  absl::Status AllGather(std::byte* all, size_t size, const Call& call) override {
    return Collective(call, [&](ncclComm_t communicator) {
      return ncclAllGather(all + rank_ * size, all, size, ncclUint8, communicator, call.stream);
    });
  }

  absl::Status Move(std::span<const Piece> pieces, NumberType type, double denominator, const Call& call) override {
    return InTurn(call, [&] {
      return FromCuda(LaunchMove(pieces.data(), pieces.size(), type, denominator, call.stream), "launching a kernel");
    });
  }

  // Both go through pinned memory, since a copy from or to pageable memory may block with no deadline.
  absl::Status Upload(const void* from, void* to, size_t size, const Call& call) override {
    std::memcpy(staging_.get(), from, size);
    return Copy(staging_.get(), to, size, cudaMemcpyHostToDevice, call);
  }

  absl::Status Download(const void* from, void* to, size_t size, const Call& call) override {
    SF_RETURN_IF_ERROR(Copy(from, staging_.get(), size, cudaMemcpyDeviceToHost, call));
    std::memcpy(to, staging_.get(), size);
    return absl::OkStatus();
  }

  absl::Status Wait(const Call& call) override {
    return Await(call.deadline, [&] { return cudaStreamQuery(call.stream); });
  }

  absl::Status Drain(Deadline deadline) override {
    return Await(deadline, [&] { return cudaEventQuery(latest_.get()); });
  }

  absl::Status Trouble() const override { return communicator_.Trouble(); }
  void LetGo() override { communicator_.LetGo(); }
  void Abort() override { communicator_.Abort(); }

 private:
  // Queues work after all that this group has queued on any stream, since calls share the buffer.
  absl::Status InTurn(const Call& call, absl::FunctionRef<absl::Status()> queue) {
    const OnDevice on(device_);
    SF_RETURN_IF_ERROR(on.status());
    // NCCL launches from a thread of its own, where the per-thread stream would be another.
    SF_ASSIGN_OR_RETURN(const bool is_capturing, IsCapturing(call.stream));
    if (call.stream == cudaStreamPerThread || is_capturing) {
      return InvalidArgument("the stream is cudaStreamPerThread, or is capturing a graph; give an ordinary one");
    }
    SF_RETURN_IF_ERROR(FromCuda(cudaStreamWaitEvent(call.stream, latest_.get(), 0), "ordering the stream"));
    SF_RETURN_IF_ERROR(queue());
    return FromCuda(cudaEventRecord(latest_.get(), call.stream),
                    "recording an event on the stream, which must be the group's device's");
  }

  absl::Status Collective(const Call& call, absl::FunctionRef<ncclResult_t(ncclComm_t)> begin) {
    return InTurn(call, [&] { return communicator_.Enqueue(call, begin); });
  }

  absl::Status Copy(const void* from, void* to, size_t size, cudaMemcpyKind kind, const Call& call) {
    SF_RETURN_IF_ERROR(
        InTurn(call, [&] { return FromCuda(cudaMemcpyAsync(to, from, size, kind, call.stream), "copying"); }));
    return Drain(call.deadline);
  }

  // A dead peer may raise no error at all, so it polls. An abort ends the kernels, so that is looked for last.
  absl::Status Await(Deadline deadline, absl::FunctionRef<cudaError_t()> query) {
    const OnDevice on(device_);
    SF_RETURN_IF_ERROR(on.status());
    return Poll(deadline, [&] {
      const absl::StatusOr<bool> done = IsDone(query());
      const absl::Status health = communicator_.Health();
      return health.ok() ? done : health;
    });
  }

  const std::optional<int> wanted_device_;
  int device_ = 0;
  uint64_t rank_ = 0;
  OwnedEvent latest_;
  DeviceBytes buffer_;
  PinnedBytes staging_;
  Communicator communicator_;
};

}  // namespace

absl::StatusOr<DeviceGroup> DeviceGroup::Join(const GroupOptions& options, std::optional<int> device) {
  auto owned = std::make_unique<NcclBackend>(device);
  const NcclBackend& backend = *owned;
  SF_ASSIGN_OR_RETURN(Group group, Group::Join(options, std::move(owned)));
  return DeviceGroup(std::move(group), backend.device());
}

}  // namespace shardfeed
