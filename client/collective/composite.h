// The collectives that are built from a back end's own.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_COMPOSITE_H_
#define SHARDFEED_CLIENT_COLLECTIVE_COMPOSITE_H_

#include <span>
#include <string>
#include <vector>

#include "client/collective/backend.h"

namespace shardfeed {

// A connected back end, and the buffer that it gave.
struct Workspace {
  Backend& backend;
  std::byte* buffer;
  uint64_t fusion_bytes;
  uint64_t rank;
  uint64_t world_size;
};

// How large that buffer must be.
uint64_t BufferBytes(uint64_t fusion_bytes, uint64_t world_size);

absl::Status AllReduceAndRescale(const Workspace& space, std::span<const Array> arrays, double denominator,
                                 const Backend::Call& call);
absl::StatusOr<std::vector<std::string>> AllGatherBytes(const Workspace& space, absl::string_view own,
                                                        const Backend::Call& call);
absl::Status Barrier(const Workspace& space, const Backend::Call& call);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_COMPOSITE_H_
