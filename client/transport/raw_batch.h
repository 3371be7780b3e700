// A batch as it arrived, before it is given to a C++ trainer or relayed to a Python one.
#ifndef SHARDFEED_CLIENT_TRANSPORT_RAW_BATCH_H_
#define SHARDFEED_CLIENT_TRANSPORT_RAW_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/shared_slots.h"
#include "shardfeed/batch.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// Room for one batch's bytes, which is given back when the last copy of `bytes` has gone.
struct Payload {
  std::shared_ptr<std::byte> bytes;
  std::shared_ptr<const SharedSlots> slots;  // Null on the heap.
  uint64_t most_held = 0;                    // In slots: a trainer that holds this many batches must copy this one out.
};

// Gives at least `size` bytes, aligned as a Buffer's.
using Allocator = std::function<absl::StatusOr<Payload>(uint64_t size)>;

// Keeps up to `idle_bytes` for reuse. Thread-safe.
Allocator HeapAllocator(size_t idle_bytes);

struct RawBatch {
  v1::BatchHeader header;
  std::vector<uint64_t> ids;
  Payload payload;
  std::vector<uint64_t> draws;  // By id, or empty.
};

absl::Status Malformed();

// Checks that every tensor is of a known type and lies within the bytes.
absl::Status CheckBatch(const RawBatch& raw);

// `raw` has been checked.
Batch ToBatch(RawBatch raw);

// As Batch::sources.
std::vector<uint32_t> SourcesOf(const RawBatch& raw);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_RAW_BATCH_H_
