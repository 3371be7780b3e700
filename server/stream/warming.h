#ifndef SHARDFEED_SERVER_STREAM_WARMING_H_
#define SHARDFEED_SERVER_STREAM_WARMING_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "server/view/selection.h"

namespace shardfeed::server {

// Puts what reading all of a selection's fields takes in the disk cache: remote ranges, and expanded copies. Streams'
// own fetches go first. It fails at once if that would not fit, and as Cancelled once `report` returns false.
absl::Status Warm(const Selection& selection,
                  absl::FunctionRef<bool(uint64_t done_bytes, uint64_t total_bytes)> report);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_WARMING_H_
