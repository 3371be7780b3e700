#ifndef SHARDFEED_CLIENT_COLLECTIVE_BACKEND_H_
#define SHARDFEED_CLIENT_COLLECTIVE_BACKEND_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/collective/elements.h"
#include "shardfeed/group.h"

namespace shardfeed {

using Deadline = std::chrono::steady_clock::time_point;

// What a library and its kind of memory must provide for a group. Counts are never 0.
//
// One thread at a time, except for Trouble and Abort. A wait that reaches its deadline gives DeadlineExceeded, and a
// lost peer Unavailable. After any error only Trouble, Abort, LetGo and the destructor are called.
class Backend {
 public:
  struct Call {
    uint32_t tag = 0;  // Differs between ranks whose calls do.
    Deadline deadline;
    DeviceStream stream = nullptr;
  };

  virtual ~Backend() = default;

  virtual std::string name() const = 0;

  // From this size on, copying an array into the fusion buffer costs more than a collective of its own.
  virtual uint64_t direct_bytes() const = 0;

  // What each rank needs from this one to connect, or nothing.
  virtual absl::StatusOr<std::vector<std::string>> Offer(uint64_t rank, uint64_t world_size,
                                                         const std::string& host) = 0;

  // Given what each rank has offered to this one. Returns `buffer_bytes` of its memory, which it owns.
  virtual absl::StatusOr<std::byte*> Connect(const std::vector<std::string>& offers, uint64_t local_rank,
                                             uint64_t buffer_bytes, Deadline deadline) = 0;

  // Whether the array is in its kind of memory.
  virtual absl::Status Check(const Array& array) = 0;

  virtual absl::Status AllReduce(const Array& array, Reduction reduction, const Call& call) = 0;
  virtual absl::Status Broadcast(void* data, size_t size, uint64_t root, const Call& call) = 0;

  // In place: this rank's `size` bytes are already in their part of `all`.
  virtual absl::Status AllGather(std::byte* all, size_t size, const Call& call) = 0;

  // Copies within its memory, and divides on the way.
  virtual absl::Status Move(std::span<const Piece> pieces, NumberType type, double denominator, const Call& call) = 0;

  // From and to host memory, which is free again when they return.
  virtual absl::Status Upload(const void* from, void* to, size_t size, const Call& call) = 0;
  virtual absl::Status Download(const void* from, void* to, size_t size, const Call& call) = 0;

  // Until the call's stream is idle.
  virtual absl::Status Wait(const Call& call) = 0;

  // Until all of its own work is done, on any stream.
  virtual absl::Status Drain(Deadline deadline) = 0;

  // What has gone wrong with queued work, which nobody may be waiting for. It does not block.
  virtual absl::Status Trouble() const { return absl::OkStatus(); }

  // Makes every wait, now and from now on, fail soon.
  virtual void Abort() = 0;

  // After a call has failed and the other ranks have been told: waits until it will start no more work on that call's
  // arrays.
  virtual void LetGo() {}
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_BACKEND_H_
