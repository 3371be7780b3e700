#include "server/format/tiles.h"

#include <algorithm>
#include <cstring>

namespace shardfeed::server {
namespace {

// Runs far apart are each in a cache line, and often a page, that the processor does not foresee.
constexpr uint64_t kRunsAhead = 8;

// For runs of exactly kPart bytes, or with kTwice of up to twice that, in two moves that may overlap. 0 takes any.
template <size_t kPart, bool kTwice = false>
void CopyEach(const StridedCopy& copy, const std::byte* from, std::byte* to) {
  const StridedCopy local = copy;  // So that the stores can't alias it.
  for (uint64_t i = 0; i < local.count; ++i) {
    const std::byte* const source = from + i * local.from_stride;
    std::byte* const target = to + i * local.to_stride;
    if (kTwice && i + kRunsAhead < local.count) {
      __builtin_prefetch(target + kRunsAhead * local.to_stride, 1);
      __builtin_prefetch(target + kRunsAhead * local.to_stride + local.size - 1, 1);
    }
    std::memcpy(target, source, kPart == 0 ? local.size : kPart);
    if (kTwice) std::memcpy(target + local.size - kPart, source + local.size - kPart, kPart);
  }
}

}  // namespace

TileWalk::TileWalk(const std::vector<Runs>& selection, size_t axis, const Shape& tile_shape, uint64_t element_size,
                   bool column_major)
    : dimensions_(selection.size()), element_size_(element_size) {
  uint64_t from_stride = element_size;
  uint64_t to_stride = element_size;
  for (size_t d = selection.size(); d-- > 0;) {
    std::vector<Touched>& touched = dimensions_[d].touched;
    const uint64_t edge = tile_shape[d];
    uint64_t taken = 0;
    for (const Run& run : selection[d]) {
      for (uint64_t at = run.first; at < run.end();) {
        const uint64_t tile = at / edge;
        const uint64_t count = std::min(run.end() - at, edge - at % edge);
        auto place = std::partition_point(touched.begin(), touched.end(),
                                          [tile](const Touched& other) { return other.tile < tile; });
        if (place == touched.end() || place->tile != tile) place = touched.insert(place, {tile, {}});
        place->spans.push_back({at % edge, taken, count});
        at += count;
        taken += count;
      }
    }
    dimensions_[d].from_stride = std::exchange(from_stride, from_stride * edge);
    if (d != axis) dimensions_[d].to_stride = std::exchange(to_stride, to_stride * taken);
  }
  if (!dimensions_.empty()) dimensions_[axis].to_stride = to_stride;
  if (!column_major) return;
  from_stride = element_size;
  for (size_t d = 0; d < dimensions_.size(); ++d) {
    dimensions_[d].from_stride = std::exchange(from_stride, from_stride * tile_shape[d]);
  }
  std::reverse(dimensions_.begin(), dimensions_.end());  // So that copies follow the stored order.
}

bool TileWalk::Next() {
  for (size_t d = dimensions_.size(); d-- > 0;) {
    if (++dimensions_[d].current < dimensions_[d].touched.size()) return true;
    dimensions_[d].current = 0;
  }
  return false;
}

void TileWalk::ForEachCopy(absl::FunctionRef<void(const StridedCopy&)> visit) const {
  // Trailing dimensions that are dense on both sides merge into one copy.
  StridedCopy copy{0, 0, element_size_, 1, 0, 0};
  size_t end = dimensions_.size();
  for (; end > 0; --end) {
    const Dimension& dimension = dimensions_[end - 1];
    const auto& spans = Current(end - 1).spans;
    const bool dense = dimension.from_stride == copy.size && dimension.to_stride == copy.size;
    if (spans.size() != 1 || !(dense || spans[0].count == 1)) break;
    copy.from += spans[0].from * dimension.from_stride;
    copy.to += spans[0].to * dimension.to_stride;
    copy.size *= spans[0].count;
  }
  end == 0 ? visit(copy) : Descend(0, end, copy, visit);
}

void TileWalk::Descend(size_t d, size_t end, StridedCopy copy,
                       absl::FunctionRef<void(const StridedCopy&)> visit) const {
  const Dimension& dimension = dimensions_[d];
  for (const Span& span : Current(d).spans) {
    StridedCopy part{copy.from + span.from * dimension.from_stride,
                     copy.to + span.to * dimension.to_stride,
                     copy.size,
                     span.count,
                     dimension.from_stride,
                     dimension.to_stride};
    if (d + 1 == end) {
      if (part.from_stride == part.size && part.to_stride == part.size) part.size *= std::exchange(part.count, 1);
      visit(part);
      continue;
    }
    for (uint64_t i = 0; i < span.count; ++i, part.from += part.from_stride, part.to += part.to_stride) {
      Descend(d + 1, end, part, visit);
    }
  }
}

void RunCopy(const StridedCopy& copy, const std::byte* tile, std::byte* out) {
  const auto run = copy.size == 1     ? CopyEach<1>
                   : copy.size == 2   ? CopyEach<2>
                   : copy.size == 4   ? CopyEach<4>
                   : copy.size == 8   ? CopyEach<8>
                   : copy.size < 8    ? CopyEach<0>
                   : copy.size <= 16  ? CopyEach<8, true>
                   : copy.size <= 32  ? CopyEach<16, true>
                   : copy.size <= 64  ? CopyEach<32, true>
                   : copy.size <= 128 ? CopyEach<64, true>
                                      : CopyEach<0>;
  run(copy, tile + copy.from, out + copy.to);
}

}  // namespace shardfeed::server
