// The calls of NCCL that the library makes, over a group in host memory. It is as awkward as NCCL may be: every call is
// in progress at first, and a lost peer raises no error, but leaves the stream waiting until the communicator is
// aborted.
#include <nccl.h>

#include <atomic>
#include <cstring>
#include <future>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "shardfeed/group.h"
#include "tests/client/cuda/simulation/runtime.h"

using Group = shardfeed::Group;

struct ncclComm {
  std::future<absl::StatusOr<Group>> joining;
  absl::StatusOr<Group> group = absl::UnknownError("it is joining");
  std::function<bool()> in_progress;  // Called by each poll until it returns true.
  std::atomic<bool> is_aborted = false;
  std::atomic<int> queued = 0;
};

namespace {

ncclResult_t Begin(ncclComm_t comm, cudaStream_t stream, const std::function<absl::Status(Group&)>& collective) {
  if (comm->in_progress != nullptr) return ncclInvalidUsage;
  comm->in_progress = [=, polls = 0]() mutable {
    if (++polls < 3) return false;
    ++comm->queued;
    return shardfeed::simulation::Enqueue(stream, [=] {
             if (!collective(*comm->group).ok()) comm->is_aborted.wait(false);
             --comm->queued;
           }) == cudaSuccess;
  };
  return ncclInProgress;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t) { return "a simulated error"; }
const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  absl::StrCat(std::random_device()()).copy(id->internal, sizeof(id->internal) - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  if (config->blocking != 0) return ncclInvalidUsage;
  const shardfeed::GroupOptions options{
      .job = id.internal, .rank = rank, .world_size = ranks, .heartbeat_timeout = std::chrono::hours(1)};
  ncclComm_t made = *comm = new ncclComm{std::async(std::launch::async, [options] { return Group::Join(options); })};
  made->in_progress = [made] {
    if (made->joining.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    made->group = made->joining.get();
    return made->group.ok();
  };
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->in_progress != nullptr && comm->in_progress()) comm->in_progress = nullptr;
  *state = comm->in_progress == nullptr ? ncclSuccess : ncclInProgress;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->is_aborted = true;
  comm->is_aborted.notify_all();
  if (comm->group.ok()) comm->group->Fail("aborted").IgnoreError();
  while (comm->queued > 0) std::this_thread::yield();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) { return comm->queued == 0 ? ncclSuccess : ncclInvalidUsage; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { return delete comm, ncclSuccess; }

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  using enum shardfeed::NumberType;
  using enum shardfeed::Reduction;
  const std::map<ncclDataType_t, shardfeed::NumberType> types = {{ncclInt32, kInt32},    {ncclInt64, kInt64},
                                                                 {ncclHalf, kFloat16},   {ncclFloat, kFloat32},
                                                                 {ncclDouble, kFloat64}, {ncclBfloat16, kBFloat16}};
  const shardfeed::Array array(to, count, types.at(type));
  if (from != to) return ncclInvalidArgument;
  return Begin(comm, stream, [=](Group& group) {
    return group.AllReduce(array, op == ncclMax ? kMax : op == ncclMin ? kMin : kSum);
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t size, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  if (type != ncclUint8) return ncclInvalidArgument;
  return Begin(comm, stream, [=](Group& group) {
    const auto all = group.AllGatherBytes({static_cast<const char*>(from), size});
    if (all.ok()) std::memcpy(to, (*all)[root].data(), size);
    return all.status();
  });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t size, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  if (type != ncclUint8) return ncclInvalidArgument;
  return Begin(comm, stream, [=](Group& group) {
    const auto all = group.AllGatherBytes({static_cast<const char*>(from), size});
    for (size_t rank = 0; all.ok() && rank < all->size(); ++rank) {
      std::memcpy(static_cast<char*>(to) + rank * size, (*all)[rank].data(), size);
    }
    return all.status();
  });
}
