#ifndef SHARDFEED_SERVER_BATCH_COLLATOR_H_
#define SHARDFEED_SERVER_BATCH_COLLATOR_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/batch/batch_bounds.h"
#include "server/batch/batch_plan.h"
#include "server/batch/gatherer.h"
#include "server/view/selection.h"

namespace shardfeed::server {

struct PackedRows;

// Where a tensor lies in its batch's bytes. PendingTensor gives the form of strings and blobs.
struct TensorPlace {
  std::string name;
  DType dtype;
  std::vector<uint64_t> shape;
  uint64_t offset;
  uint64_t size;
  std::optional<uint64_t> step_tokens;
};

// The samples of a batch, by the sources that they come from. The sources' views give tensors of one kind.
struct BatchParts {
  struct Part {
    Gatherer* gatherer;
    BatchPlan plan;
  };

  // `gatherer_of` is called once for each part, in their order.
  static BatchParts Sort(const Selection& selection, std::span<const uint64_t> ids,
                         absl::FunctionRef<Gatherer&(size_t source)> gatherer_of);

  size_t PartOf(size_t sample) const { return parts.size() == 1 ? 0 : part_of[sample]; }
  size_t samples() const { return parts.size() == 1 ? parts[0].plan.ids.size() : part_of.size(); }

  std::vector<Part> parts;        // None is empty.
  std::vector<uint32_t> part_of;  // For each sample of the batch, unless there is only one part.
  std::vector<uint64_t> seeds;    // For each sample, if the view has pictures.
  const PackedRows* packed = nullptr;
  size_t valid = SIZE_MAX;                   // The samples after so many are fillers.
  std::vector<uint64_t>* lengths = nullptr;  // If set, it gets each sample's tokens in the first ragged field.
  bool is_blank = false;                     // Nothing is read, and every value is 0 or empty.
};

// Reads a batch into the bytes that it asks `allocate` for, once, which are aligned as a Buffer's. Every one of them is
// written.
absl::StatusOr<std::vector<TensorPlace>> Collate(const BatchParts& batch, BatchRoom& room,
                                                 absl::FunctionRef<std::byte*(uint64_t size)> allocate);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_COLLATOR_H_
