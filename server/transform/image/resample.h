#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_RESAMPLE_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_RESAMPLE_H_

#include <cstdint>

#include "server/transform/image/pixels.h"

namespace shardfeed::server::image {

enum class Filter : uint8_t { kBilinear, kBicubic, kNearest };

// Both give the same pixels. The portable code is taken anyway on a processor without AVX2.
enum class Instructions : uint8_t { kWidest, kPortable };

// Resizes as Pillow does, to within a level: a filter is widened by the scale and stops at the picture's edges, and
// each of the two passes is rounded to 8 bits.
struct Resampling {
  Size from;
  Size to;
  Filter filter;

  // The part of the source that a part of the result depends on.
  Region SourceOf(Region wanted) const;

  // Beside the source and the result.
  uint64_t WorkingBytes(Region wanted) const;

  // `source` is SourceOf(wanted).
  Pixels Run(Pixels source, Region wanted, Instructions instructions = Instructions::kWidest) const;
};

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_RESAMPLE_H_
