#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_CONVOLVE_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_CONVOLVE_H_

#include <cstdint>
#include <vector>

#include "server/transform/image/pixels.h"
#include "server/transform/image/resample.h"

namespace shardfeed::server::image {

// For each row or column of a result, the weights of some consecutive ones of its source.
struct Kernel {
  static constexpr int64_t kTapsAtOnce = 4;

  const int16_t* WeightsOf(size_t i) const { return &weights[i * stride]; }

  std::vector<Interval> taps;
  std::vector<int16_t> weights;  // `stride` for each, ending in zeros.
  int64_t stride = 0;            // A multiple of kTapsAtOnce.
  int shift = 0;                 // Each one's weights sum to about 2 to this power.
};

// The source's rows are contiguous.
Pixels ConvolveAcross(const Pixels& source, const Kernel& kernel, Instructions instructions);
Pixels ConvolveDown(const Pixels& source, const Kernel& kernel, Instructions instructions);

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_CONVOLVE_H_
