// The geometry of copying a selection out of an array that is stored in equal tiles.
#ifndef SHARDFEED_SERVER_FORMAT_TILES_H_
#define SHARDFEED_SERVER_FORMAT_TILES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/format/projection.h"
#include "server/format/type.h"

namespace shardfeed::server {

// `count` copies of `size` bytes each, from offsets in a tile to offsets in the output.
struct StridedCopy {
  uint64_t from;
  uint64_t to;
  uint64_t size;
  uint64_t count;
  uint64_t from_stride;
  uint64_t to_stride;
};

// Visits the tiles that a selection touches. Its output is in C order, with the dimension `axis` moved to the front.
class TileWalk {
 public:
  // `selection` has runs for each dimension, none of them empty. A `column_major` array is one tile.
  TileWalk(const std::vector<Runs>& selection, size_t axis, const Shape& tile_shape, uint64_t element_size,
           bool column_major = false);

  // Moves to the next tile; false after the last. The walk starts at the first.
  bool Next();

  // The tile's place in the grid along one dimension.
  uint64_t coordinate(size_t dimension) const { return Current(dimension).tile; }

  // The copies that take the selected part of the tile to the output.
  void ForEachCopy(absl::FunctionRef<void(const StridedCopy&)> visit) const;

 private:
  struct Span {
    uint64_t from;
    uint64_t to;
    uint64_t count;
  };
  struct Touched {
    uint64_t tile;
    absl::InlinedVector<Span, 1> spans;
  };
  struct Dimension {
    std::vector<Touched> touched;
    size_t current = 0;
    uint64_t from_stride = 0;
    uint64_t to_stride = 0;
  };

  const Touched& Current(size_t d) const { return dimensions_[d].touched[dimensions_[d].current]; }
  void Descend(size_t d, size_t end, StridedCopy copy, absl::FunctionRef<void(const StridedCopy&)> visit) const;

  std::vector<Dimension> dimensions_;
  uint64_t element_size_;
};

void RunCopy(const StridedCopy& copy, const std::byte* tile, std::byte* out);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TILES_H_
