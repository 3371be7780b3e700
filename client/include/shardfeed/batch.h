#ifndef SHARDFEED_BATCH_H_
#define SHARDFEED_BATCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/tensor.h"

namespace shardfeed {

// One rank's share of one step. Copies share its bytes.
struct Batch {
  struct Field {
    std::string name;
    Tensor tensor;

    // With a token budget or packing, a ragged field's tokens in this step on all ranks, without padding and fillers.
    std::optional<uint64_t> step_tokens;
  };

  uint64_t epoch = 0;
  uint64_t step = 0;  // Within the epoch, from 0.

  // One more than the rank's last step. With a token budget or packing, 0 until that step.
  uint64_t steps_in_epoch = 0;

  std::vector<uint64_t> ids;  // The samples' places in the stored order.
  uint64_t valid = 0;         // The samples after this many are fillers: they even the ranks, or are bad.
  std::string state;          // Resumes after this step, on any world size and batch size.
  std::vector<Field> fields;
  std::vector<uint32_t> sources;  // In a mixture: for each id, its dataset's place in Schema::sources.
  // With weights: for each id, a number that tells its draws in the epoch apart. It is the same on any world size.
  std::vector<uint64_t> draws;

  // Fails with the names that there are.
  absl::StatusOr<Tensor> field(absl::string_view name) const;
};

}  // namespace shardfeed

#endif  // SHARDFEED_BATCH_H_
