#ifndef SHARDFEED_CLIENT_CUDA_COMMUNICATOR_H_
#define SHARDFEED_CLIENT_CUDA_COMMUNICATOR_H_

#include <nccl.h>

#include <mutex>

#include "absl/functional/function_ref.h"
#include "client/collective/backend.h"

namespace shardfeed {

absl::Status FromNccl(ncclResult_t result);

// A non-blocking NCCL communicator, since only that can be aborted, and only while no thread is inside NCCL. One thread
// at a time, with the device current, except for Abort.
class Communicator {
 public:
  ~Communicator();

  absl::Status Connect(int device, const ncclUniqueId& id, int rank, int world_size, Deadline deadline);

  // Returns once what `call` began is on its stream, so that more may follow it there.
  absl::Status Enqueue(Deadline deadline, absl::FunctionRef<ncclResult_t(ncclComm_t)> call);

  // Whether NCCL has no call in progress. An error once it has failed or been aborted.
  absl::StatusOr<bool> IsReady();

  // Ends its kernels too, so that their streams go on.
  void Abort();

 private:
  std::mutex mutex_;
  ncclComm_t handle_ = nullptr;
  int device_ = 0;
  bool is_aborted_ = false;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CUDA_COMMUNICATOR_H_
