// Collectives among the ranks of a job. docs/collectives.md has an example.
#ifndef SHARDFEED_GROUP_H_
#define SHARDFEED_GROUP_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/array.h"
#include "shardfeed/credentials.h"

struct CUstream_st;

namespace shardfeed {

class Backend;

// A cudaStream_t. A group in host memory ignores it.
using DeviceStream = CUstream_st*;

struct GroupOptions {
  // With the run id, says which group this is. A job may form several groups under one name, one after the other.
  std::string job;

  // If left out they come from the variables of `shardfeed launch`, torchrun or a Slurm step. Without those they are an
  // empty run id, rank 0 of 1, and the number of lower ranks on this host.
  std::optional<std::string> run_id;
  std::optional<uint64_t> rank;
  std::optional<uint64_t> world_size;
  std::optional<uint64_t> local_rank;

  // The daemon at which the group forms. If empty it is SHARDFEED_RENDEZVOUS, or else SHARDFEED_SERVER's first.
  std::string rendezvous;

  // This host's name or address, as the other ranks reach it. If empty it is SHARDFEED_HOST, or else the address from
  // which this host reaches the daemon or the master.
  std::string host;

  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);     // For the daemon to answer.
  std::chrono::milliseconds join_timeout = std::chrono::minutes(5);        // For all ranks to come.
  std::chrono::milliseconds call_timeout = std::chrono::minutes(10);       // For each call.
  std::chrono::milliseconds heartbeat_timeout = std::chrono::seconds(30);  // Until a silent rank counts as frozen.

  // The buffer that small arrays are fused in. The same on all ranks, and at least 4 KiB.
  uint64_t fusion_bytes = 10 << 20;

  // For the rendezvous. All ranks use a token of one name.
  Credentials credentials;
};

// All ranks make the same calls in the same order, with the same types and counts.
//
// In host memory a call returns when it is done. In device memory (see shardfeed/cuda.h) it is queued on `stream`,
// unless it says that it blocks.
//
// The first failure on any rank ends the group. Every call, pending or later, on every rank then returns that one
// error, and the arrays of pending calls hold no result.
//
// Move-only. One thread at a time, except for Fail and status. It does not survive fork().
class Group {
 public:
  // A group in host memory, through Gloo. Blocks until all ranks have joined.
  static absl::StatusOr<Group> Join(const GroupOptions& options = {});

  Group(Group&& other) noexcept;
  Group& operator=(Group&& other) noexcept;

  // Waits until the other ranks have finished the calls that this one has made. If they make more, those fail.
  ~Group();

  uint64_t rank() const;
  uint64_t world_size() const;
  uint64_t local_rank() const;
  bool is_master() const { return rank() == 0; }

  // In place. Every rank gets the same bits.
  absl::Status AllReduce(Array array, Reduction reduction = Reduction::kSum, DeviceStream stream = nullptr);

  absl::Status Broadcast(Array array, uint64_t root = 0, DeviceStream stream = nullptr);

  // `all` has world_size times as many elements as `own`, and gets the ranks' in turn. `own` is its part of `all`, or
  // lies outside it.
  absl::Status AllGather(Array own, Array all, DeviceStream stream = nullptr);

  // Sums each array over the ranks, in place, and divides it by `denominator`, which all ranks agree on. Integers round
  // towards zero. The arrays may be of any types, and must not overlap.
  absl::Status AllReduceAndRescale(std::span<const Array> arrays, double denominator, DeviceStream stream = nullptr);

  // Each rank's bytes, of any size, in host memory. It blocks.
  absl::StatusOr<std::vector<std::string>> AllGatherBytes(absl::string_view own, DeviceStream stream = nullptr);

  // Blocks until every rank has got here, and its stream has too.
  absl::Status Barrier(DeviceStream stream = nullptr);

  // Blocks until all that is queued on `stream` is done. Unlike cudaStreamSynchronize it has a deadline, and returns
  // the group's failure. It is no collective.
  absl::Status Wait(DeviceStream stream = nullptr);

  // Ends the group with this rank's message. Returns the group's failure, which is an earlier one if there was one.
  absl::Status Fail(absl::string_view message);

  // The group's failure, if there has been one.
  absl::Status status() const;

 private:
  friend class DeviceGroup;
  class Member;

  static absl::StatusOr<Group> Join(const GroupOptions& options, std::unique_ptr<Backend> backend);
  explicit Group(std::unique_ptr<Member> member);

  std::unique_ptr<Member> member_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_GROUP_H_
