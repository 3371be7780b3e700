#include "server/transform/image/resample.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "common/arithmetic.h"
#include "server/transform/image/convolve.h"

namespace shardfeed::server::image {
namespace {

// One of a picture's two dimensions, as it is resized.
class Axis {
 public:
  Axis(int64_t from, int64_t to, Filter filter)
      : from_(from),
        filter_(filter),
        scale_(static_cast<double>(from) / static_cast<double>(to)),
        widening_(std::max(1.0, scale_)),
        support_(widening_ * (filter == Filter::kBicubic ? 2 : 1)) {}

  Interval SourceOf(Interval wanted) const {
    const int64_t first = TapsOf(wanted.first).first;
    return {first, TapsOf(wanted.end() - 1).end() - first};
  }

  uint64_t KernelBytes(Interval wanted) const {
    return wanted.count * (sizeof(Interval) + stride() * (sizeof(int16_t) + sizeof(double)));
  }

  // Its taps count from the first of SourceOf(wanted).
  Kernel KernelFor(Interval wanted) const {
    if (filter_ == Filter::kNearest) return NearestKernel(wanted);
    constexpr int kMostShift = 22;  // So that sums fit in 32 bits.
    Kernel kernel{.stride = stride(), .shift = kMostShift};
    std::vector<double> exact(wanted.count * kernel.stride);
    kernel.taps.reserve(wanted.count);
    const int64_t origin = TapsOf(wanted.first).first;
    for (int64_t i = 0; i < wanted.count; ++i) {
      const Interval taps = TapsOf(wanted.first + i);
      const std::span weights(&exact[i * kernel.stride], taps.count);
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        weights[tap] = WeightAt((static_cast<double>(taps.first + tap) + 0.5 - CentreOf(wanted.first + i)) / widening_);
      }
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (double& weight : weights) weight /= sum;
      kernel.taps.push_back({taps.first - origin, taps.count});
    }
    // From the scale alone, so that a pixel is the same whichever others are wanted.
    const double largest = std::min(1.25, 2.5 / widening_);
    while (largest * (1 << kernel.shift) > INT16_MAX) --kernel.shift;
    kernel.weights.resize(exact.size());
    std::ranges::transform(exact, kernel.weights.begin(), [one = 1 << kernel.shift](double weight) {
      return static_cast<int16_t>(weight * one + (weight < 0 ? -0.5 : 0.5));
    });
    return kernel;
  }

 private:
  double CentreOf(int64_t i) const { return (static_cast<double>(i) + 0.5) * scale_; }

  Interval TapsOf(int64_t i) const {
    const auto bound = [&](double offset) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(CentreOf(i) + offset + 0.5)), 0, from_);
    };
    return {bound(-support_), bound(support_) - bound(-support_)};
  }

  int64_t stride() const {
    return static_cast<int64_t>(RoundUp(2 * static_cast<uint64_t>(std::ceil(support_)) + 1, Kernel::kTapsAtOnce));
  }

  // A triangle, or Keys's cubic for a = -1/2.
  double WeightAt(double distance) const {
    const double x = std::abs(distance);
    if (filter_ == Filter::kBilinear) return std::max(0.0, 1 - x);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
  }

  // Pillow adds the scale up from the edge. That decides where a centre lies between two pixels.
  Kernel NearestKernel(Interval wanted) const {
    Kernel kernel{.weights = std::vector<int16_t>(wanted.count * Kernel::kTapsAtOnce), .stride = Kernel::kTapsAtOnce};
    const Interval source = SourceOf(wanted);
    double centre = CentreOf(std::max<int64_t>(0, wanted.first - kMostAdded));
    for (int64_t i = -std::min(wanted.first, kMostAdded); i < wanted.count; ++i, centre += scale_) {
      if (i < 0) continue;
      kernel.taps.push_back({std::clamp<int64_t>(static_cast<int64_t>(centre) - source.first, 0, source.count - 1), 1});
      kernel.weights[i * kernel.stride] = 1;
    }
    return kernel;
  }

  static constexpr int64_t kMostAdded = 1 << 20;

  const int64_t from_;
  const Filter filter_;
  const double scale_;
  const double widening_;
  const double support_;
};

Pixels WithContiguousRows(Pixels source) {
  if (source.across() == 1) return source;
  Pixels copy(source.size());
  for (int64_t row = 0; row < copy.size().height; ++row) {
    for (int64_t column = 0; column < copy.size().width; ++column) copy.Row(row)[column] = source.At(row, column);
  }
  return copy;
}

}  // namespace

Region Resampling::SourceOf(Region wanted) const {
  return {Axis(from.height, to.height, filter).SourceOf(wanted.rows),
          Axis(from.width, to.width, filter).SourceOf(wanted.columns)};
}

uint64_t Resampling::WorkingBytes(Region wanted) const {
  const Size source = SourceOf(wanted).size();
  return Pixels::BytesFor({std::max(source.height, wanted.rows.count), std::max(source.width, wanted.columns.count)}) +
         Axis(from.height, to.height, filter).KernelBytes(wanted.rows) +
         Axis(from.width, to.width, filter).KernelBytes(wanted.columns);
}

Pixels Resampling::Run(Pixels source, Region wanted, Instructions instructions) const {
  const Kernel across = Axis(from.width, to.width, filter).KernelFor(wanted.columns);
  const Kernel down = Axis(from.height, to.height, filter).KernelFor(wanted.rows);
  source = WithContiguousRows(std::move(source));
  // Pillow 13's rule. The other order would round differently.
  const bool goes_down_first = from.height - to.height > std::max<int64_t>(0, 2 * (from.width - to.width));
  source = goes_down_first ? ConvolveDown(source, down, instructions) : ConvolveAcross(source, across, instructions);
  return goes_down_first ? ConvolveAcross(source, across, instructions) : ConvolveDown(source, down, instructions);
}

}  // namespace shardfeed::server::image
