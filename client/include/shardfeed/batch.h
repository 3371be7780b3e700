#ifndef SHARDFEED_BATCH_H_
#define SHARDFEED_BATCH_H_

#include <cstdint>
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
  };

  uint64_t epoch = 0;
  uint64_t step = 0;            // Within the epoch, from 0.
  uint64_t steps_in_epoch = 0;  // One more than the rank's last step.
  std::vector<uint64_t> ids;    // The samples' places in the stored order.
  uint64_t valid = 0;           // The samples after this many are fillers, which even the ranks.
  std::string state;            // Resumes after this step, on any world size and batch size.
  std::vector<Field> fields;

  // Fails with the names that there are.
  absl::StatusOr<Tensor> field(absl::string_view name) const;
};

}  // namespace shardfeed

#endif  // SHARDFEED_BATCH_H_
