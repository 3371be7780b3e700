#include "server/plan/order_spec.h"

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::Status ShuffleSettings::Validate() const {
  if (shuffle_bytes == 0) {
    return InvalidArgument("shuffle_bytes is 0; give a size such as 1G, or set shuffle to none");
  }
  if (shuffle_files == 0) return InvalidArgument("shuffle_files is 0; give a number such as 16");
  if (lanes == 0 || lanes > kMaxLanes) {
    return InvalidArgument("lanes is ", lanes, "; give a number from 1 to ", FormatCount(kMaxLanes));
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
