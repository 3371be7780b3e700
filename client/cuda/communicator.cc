#include "client/cuda/communicator.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "client/cuda/runtime.h"
#include "common/status.h"

namespace shardfeed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWatchInterval(100);

// An aborted kernel stops waiting but goes on sending, so a peer's kernel may then end with garbage and no error. By
// this time the peers have heard of the failure.
constexpr std::chrono::seconds kAbortDelay(1);

// Finalizing lets what is still on the network arrive. Ending waits for peers on this host, which may be frozen.
constexpr std::chrono::seconds kPatienceWithFinalizing(20);
constexpr std::chrono::seconds kPatienceWithEnding(10);

}  // namespace

absl::Status FromNccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  const bool may_be_a_peers = result == ncclRemoteError || result == ncclSystemError;
  return {may_be_a_peers ? absl::StatusCode::kUnavailable : absl::StatusCode::kInternal,
          absl::StrCat("NCCL: ", ncclGetErrorString(result), " (", ncclGetLastError(nullptr),
                       "); run with NCCL_DEBUG=INFO for more")};
}

// The watchdog keeps this alive if it has to be left behind.
class Communicator::Shared {
 public:
  absl::Status Use(absl::FunctionRef<ncclResult_t(ncclComm_t&)> call) {
    std::lock_guard lock(nccl_mutex_);
    if (Has(&Shared::is_aborted_)) return absl::UnavailableError("NCCL was aborted");
    return FromNccl(call(handle_));
  }

  // Whether NCCL has no call in progress.
  absl::StatusOr<bool> IsReady() {
    ncclResult_t state = ncclSuccess;
    SF_RETURN_IF_ERROR(Use([&](ncclComm_t handle) { return ncclCommGetAsyncError(handle, &state); }));
    SF_RETURN_IF_ERROR(FromNccl(state));
    return state == ncclSuccess;
  }

  absl::Status Finish(Deadline deadline) {
    return Poll(deadline, [this] { return IsReady(); });
  }

  // What is on the call's stream now must be done by its deadline.
  absl::Status Expect(const Backend::Call& call) {
    SF_ASSIGN_OR_RETURN(OwnedEvent done, MakeEvent());
    SF_RETURN_IF_ERROR(FromCuda(cudaEventRecord(done.get(), call.stream), "recording an event"));
    std::lock_guard lock(queued_mutex_);
    queued_.emplace_back(std::move(done), call.deadline);
    return absl::OkStatus();
  }

  void Watch(int device) {
    cudaSetDevice(device);
    WorkBesideCaptures();
    for (std::unique_lock lock(mutex_);
         !changed_.wait_for(lock, kWatchInterval, [this] { return is_aborted_ || is_closing_; });) {
      lock.unlock();
      const absl::Status status = Inspect();
      lock.lock();
      trouble_.Update(status);
    }
    const bool is_final = Use(ncclCommFinalize).ok() && Finish(Clock::now() + kPatienceWithFinalizing).ok();
    if (!is_final) {
      Abort();
      std::this_thread::sleep_for(kAbortDelay);
    }
    nccl_mutex_.lock();  // Whoever was inside NCCL has left, and nobody else will enter.
    nccl_mutex_.unlock();
    is_final ? ncclCommDestroy(handle_) : ncclCommAbort(handle_);
    {
      std::lock_guard lock(queued_mutex_);
      queued_.clear();  // While their device is current.
    }
    Set(&Shared::has_ended_);
  }

  absl::Status trouble() const {
    std::lock_guard lock(mutex_);
    return trouble_;
  }

  void Abort() { Set(&Shared::is_aborted_); }

  bool Close() {
    const std::chrono::seconds patience =
        kPatienceWithEnding + (Has(&Shared::is_aborted_) ? kAbortDelay : kPatienceWithFinalizing);
    Set(&Shared::is_closing_);
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [this] { return has_ended_; });
  }

 private:
  bool Has(bool Shared::*flag) const {
    std::lock_guard lock(mutex_);
    return this->*flag;
  }

  void Set(bool Shared::*flag) {
    std::lock_guard lock(mutex_);
    this->*flag = true;
    changed_.notify_all();
  }

  absl::Status Inspect() {
    SF_RETURN_IF_ERROR(IsReady().status());
    for (std::lock_guard lock(queued_mutex_); !queued_.empty(); queued_.pop_front()) {
      SF_ASSIGN_OR_RETURN(const bool is_done, IsDone(cudaEventQuery(queued_.front().first.get())));
      if (is_done) continue;
      return Clock::now() < queued_.front().second ? absl::OkStatus()
                                                   : absl::DeadlineExceededError("a collective is late");
    }
    return absl::OkStatus();
  }

  std::mutex nccl_mutex_;
  ncclComm_t handle_ = nullptr;

  std::mutex queued_mutex_;
  std::deque<std::pair<OwnedEvent, Deadline>> queued_;

  mutable std::mutex mutex_;  // Never held in a call of CUDA or NCCL, so that the heartbeat never waits for one.
  std::condition_variable changed_;
  absl::Status trouble_;
  bool is_aborted_ = false;
  bool is_closing_ = false;
  bool has_ended_ = false;
};

Communicator::Communicator() : shared_(std::make_shared<Shared>()) {}

Communicator::~Communicator() { Close(); }

absl::Status Communicator::Connect(int device, const ncclUniqueId& id, int rank, int world_size, Deadline deadline) {
  if (const char* blocking = std::getenv("NCCL_COMM_BLOCKING"); blocking != nullptr && blocking == std::string("1")) {
    return FailedPrecondition("NCCL_COMM_BLOCKING is 1, so a failure could not end a call; unset it");
  }
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  bool exists = false;  // It may, even if the call fails.
  absl::Status status = shared_->Use([&](ncclComm_t& handle) {
    const ncclResult_t result = ncclCommInitRankConfig(&handle, world_size, id, rank, &config);
    exists = handle != nullptr;
    return result;
  });
  if (exists) watchdog_ = std::thread([shared = shared_, device] { shared->Watch(device); });
  if (status.ok()) status = shared_->Finish(deadline);
  if (!status.ok()) Abort();
  return status;
}

absl::Status Communicator::Enqueue(const Backend::Call& call, absl::FunctionRef<ncclResult_t(ncclComm_t)> begin) {
  SF_RETURN_IF_ERROR(shared_->Use([&](ncclComm_t handle) { return begin(handle); }));
  may_yet_launch_ = true;
  SF_RETURN_IF_ERROR(shared_->Finish(call.deadline));
  may_yet_launch_ = false;
  return shared_->Expect(call);
}

absl::Status Communicator::Health() { return shared_->IsReady().status(); }
absl::Status Communicator::Trouble() const { return shared_->trouble(); }
void Communicator::Abort() { shared_->Abort(); }

void Communicator::LetGo() {
  if (!std::exchange(may_yet_launch_, false)) return;
  Abort();
  shared_->Close();
}

bool Communicator::Close() {
  if (!watchdog_.joinable()) return true;
  const bool has_ended = shared_->Close();
  has_ended ? watchdog_.join() : watchdog_.detach();
  return has_ended;
}

}  // namespace shardfeed
