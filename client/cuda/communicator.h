#ifndef SHARDFEED_CLIENT_CUDA_COMMUNICATOR_H_
#define SHARDFEED_CLIENT_CUDA_COMMUNICATOR_H_

#include <nccl.h>

#include <memory>
#include <thread>

#include "absl/functional/function_ref.h"
#include "client/collective/backend.h"

namespace shardfeed {

absl::Status FromNccl(ncclResult_t result);

// A non-blocking NCCL communicator, since only that can be aborted, and only while no thread is inside NCCL. A thread
// of its own watches what is queued, and ends the communicator, which may hang.
//
// One thread at a time, with the device current, except for Trouble and Abort.
class Communicator {
 public:
  Communicator();
  ~Communicator();

  absl::Status Connect(int device, const ncclUniqueId& id, int rank, int world_size, Deadline deadline);

  // Returns once the collective that `begin` starts is on the call's stream, so that more may follow it there.
  absl::Status Enqueue(const Backend::Call& call, absl::FunctionRef<ncclResult_t(ncclComm_t)> begin);

  // An error once it has failed or been aborted.
  absl::Status Health();

  // As Backend's.
  absl::Status Trouble() const;
  void Abort();
  void LetGo();

  // Whether it has ended in time. If not, its kernels may still be running.
  bool Close();

 private:
  class Shared;

  const std::shared_ptr<Shared> shared_;
  std::thread watchdog_;
  bool may_yet_launch_ = false;  // A collective that Enqueue has given up on.
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CUDA_COMMUNICATOR_H_
