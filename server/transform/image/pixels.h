#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_PIXELS_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_PIXELS_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "common/buffer.h"

namespace shardfeed::server::image {

// No picture is larger, as it is stored or at any step.
inline constexpr int64_t kMostPixels = int64_t{1} << 28;

// Red in the lowest byte, then green and blue, and a byte that means nothing. A mask's value is the red.
using Pixel = uint32_t;

constexpr Pixel PixelOf(uint32_t red, uint32_t green, uint32_t blue) { return red | green << 8 | blue << 16; }

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

// Consecutive rows or columns.
struct Interval {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  bool operator==(const Interval&) const = default;
};

struct Region {
  Interval rows;
  Interval columns;

  Size size() const { return {rows.count, columns.count}; }
  bool operator==(const Region&) const = default;
};

// A picture in memory. Cropping, mirroring and transposing it move no pixel. Move-only.
class Pixels {
 public:
  // So many pixels after any may be read, though they mean nothing.
  static constexpr int64_t kSlack = 8;

  explicit Pixels(Size size)
      : buffer_(BytesFor(size)), first_(reinterpret_cast<Pixel*>(buffer_.data())), size_(size), down_(size.width) {}

  static uint64_t BytesFor(Size size) { return (size.height * size.width + kSlack) * sizeof(Pixel); }

  Size size() const { return size_; }
  Pixel* Row(int64_t row) const { return first_ + row * down_; }
  Pixel& At(int64_t row, int64_t column) const { return Row(row)[column * across_]; }
  ptrdiff_t down() const { return down_; }
  ptrdiff_t across() const { return across_; }

  void Crop(Region region) {
    first_ = &At(region.rows.first, region.columns.first);
    size_ = region.size();
  }
  void MirrorColumns() {
    first_ = &At(0, size_.width - 1);
    across_ = -across_;
  }
  void MirrorRows() {
    first_ = Row(size_.height - 1);
    down_ = -down_;
  }
  void Transpose() {
    std::swap(size_.height, size_.width);
    std::swap(down_, across_);
  }

 private:
  Buffer buffer_;
  Pixel* first_;
  Size size_;
  ptrdiff_t down_;
  ptrdiff_t across_ = 1;
};

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_PIXELS_H_
