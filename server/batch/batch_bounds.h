#ifndef SHARDFEED_SERVER_BATCH_BATCH_BOUNDS_H_
#define SHARDFEED_SERVER_BATCH_BATCH_BOUNDS_H_

#include <cstdint>
#include <optional>

#include "server/view/view.h"

namespace shardfeed::server {

// The most that collating asks for, and the most that it takes beside that; or if those are far above what is usual,
// that.
struct BatchBounds {
  uint64_t samples = 0;
  uint64_t bytes = 0;
  uint64_t working_bytes = 0;
  bool is_usual = false;

  // For a BatchRoom.
  std::optional<uint64_t> reserved() const {
    return is_usual ? std::optional(SaturatingAdd(bytes, working_bytes)) : std::nullopt;
  }

  // Makes these hold for `other` too.
  void Widen(const BatchBounds& other);
};

// `tokens`, if set, bounds each ragged field of a batch along its first ragged dimension, with padding. Of the samples,
// at most `most_cut` are longer than what is taken of them.
BatchBounds BoundBatch(const ResolvedView& view, uint64_t samples, std::optional<uint64_t> tokens = std::nullopt,
                       uint64_t most_cut = 0);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_BATCH_BOUNDS_H_
