#include "shardfeed/batch.h"

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

absl::StatusOr<Tensor> Batch::field(absl::string_view name) const {
  for (const Field& each : fields) {
    if (each.name == name) return each.tensor;
  }
  std::vector<std::string> names;
  for (const Field& each : fields) names.push_back(each.name);
  return NotFound("the batch has no field ", Quoted(name), "; choose from ", QuotedList(names));
}

}  // namespace shardfeed
