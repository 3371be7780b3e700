#ifndef SHARDFEED_SERVER_BATCH_COLLATOR_H_
#define SHARDFEED_SERVER_BATCH_COLLATOR_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/batch/batch_plan.h"
#include "server/batch/gatherer.h"

namespace shardfeed::server {

// Where a tensor lies in its batch's bytes. PendingTensor gives the form of strings and blobs.
struct TensorPlace {
  std::string name;
  DType dtype;
  std::vector<uint64_t> shape;
  uint64_t offset;
  uint64_t size;
};

// Reads a batch into the bytes that it asks `allocate` for, once, which are aligned as a Buffer's. Every one of them is
// written.
absl::StatusOr<std::vector<TensorPlace>> Collate(Gatherer& gatherer, const BatchPlan& plan,
                                                 absl::FunctionRef<std::byte*(uint64_t size)> allocate);

// The most that it asks for, and the most that it takes beside that.
uint64_t LargestBatchBytes(const ResolvedView& view, uint64_t samples);
uint64_t CollationBytes(const ResolvedView& view, uint64_t samples);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_COLLATOR_H_
