#include "client/cuda/communicator.h"

#include <utility>

#include "client/cuda/runtime.h"
#include "common/status.h"

namespace shardfeed {
namespace {

absl::Status Aborted() { return absl::UnavailableError("NCCL was aborted"); }

}  // namespace

absl::Status FromNccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  const bool may_be_a_peers = result == ncclRemoteError || result == ncclSystemError;
  return {may_be_a_peers ? absl::StatusCode::kUnavailable : absl::StatusCode::kInternal,
          absl::StrCat("NCCL: ", ncclGetErrorString(result), " (", ncclGetLastError(nullptr),
                       "); run with NCCL_DEBUG=INFO for more")};
}

Communicator::~Communicator() {
  // Finalizing lets what is still on the network arrive. It may wait for peers that are not leaving yet.
  constexpr std::chrono::seconds kPatience(30);
  if (handle_ == nullptr) return;
  const OnDevice on(device_);
  if (Enqueue(std::chrono::steady_clock::now() + kPatience, ncclCommFinalize).ok()) {
    ncclCommDestroy(handle_);
  } else {
    Abort();
  }
}

absl::Status Communicator::Connect(int device, const ncclUniqueId& id, int rank, int world_size, Deadline deadline) {
  {
    std::lock_guard lock(mutex_);
    if (is_aborted_) return Aborted();
    device_ = device;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    SF_RETURN_IF_ERROR(FromNccl(ncclCommInitRankConfig(&handle_, world_size, id, rank, &config)));
  }
  return Poll(deadline, [this] { return IsReady(); });
}

absl::Status Communicator::Enqueue(Deadline deadline, absl::FunctionRef<ncclResult_t(ncclComm_t)> call) {
  {
    std::lock_guard lock(mutex_);
    if (is_aborted_) return Aborted();
    SF_RETURN_IF_ERROR(FromNccl(call(handle_)));
  }
  return Poll(deadline, [this] { return IsReady(); });
}

absl::StatusOr<bool> Communicator::IsReady() {
  std::lock_guard lock(mutex_);
  if (is_aborted_) return Aborted();
  ncclResult_t state = ncclSuccess;
  SF_RETURN_IF_ERROR(FromNccl(ncclCommGetAsyncError(handle_, &state)));
  SF_RETURN_IF_ERROR(FromNccl(state));
  return state == ncclSuccess;
}

void Communicator::Abort() {
  std::unique_lock lock(mutex_);
  is_aborted_ = true;
  ncclComm_t handle = std::exchange(handle_, nullptr);
  lock.unlock();
  // NCCL makes the communicator's device current by itself.
  if (handle != nullptr) ncclCommAbort(handle);
}

}  // namespace shardfeed
