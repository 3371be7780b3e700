#include "server/transform/image/pixel_writer.h"

#include <algorithm>
#include <array>

#include "common/status.h"
#include "server/format/numbers.h"
#include "server/format/wide_vectors.h"

namespace shardfeed::server::image {
namespace {

constexpr size_t kLevels = 256;

// Its rows are contiguous, one way or the other. The compiler vectorises splitting only forwards.
void WriteBytePlanes(const Pixels& pixels, const PictureTarget& target) {
  const Pixels turned({pixels.across() == 1 ? 0 : 1, pixels.size().width});
  WithWideVectors([&pixels, target, size = pixels.size(), spare = turned.Row(0)] {
    for (int64_t row = 0; row < size.height; ++row) {
      if (pixels.across() != 1) std::reverse_copy(pixels.Row(row) + 1 - size.width, pixels.Row(row) + 1, spare);
      const Pixel* __restrict const in = pixels.across() == 1 ? pixels.Row(row) : spare;
      auto* __restrict const red = reinterpret_cast<uint8_t*>(target.first + row * target.row_stride);
      uint8_t* __restrict const green = red + target.plane_stride;
      uint8_t* __restrict const blue = green + target.plane_stride;
      for (int64_t column = 0; column < size.width; ++column) {
        const Pixel pixel = in[column];
        red[column] = pixel;
        green[column] = pixel >> 8;
        blue[column] = pixel >> 16;
      }
    }
  });
}

}  // namespace

absl::StatusOr<PixelWriter> PixelWriter::Create(const PictureTransform::Output& output,
                                                const std::optional<Normalization>& normalization) {
  if (IsBlob(output.dtype) || IsComplex(output.dtype) || (normalization && IsWhole(output.dtype))) {
    return InvalidArgument(normalization ? "normalised " : "", "pictures can't be ", DTypeName(output.dtype),
                           "; remove the cast");
  }
  // In single precision and in torchvision's order, so that the bits are the same.
  std::array<float, 3 * kLevels> values{};
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(i % kLevels);
    if (!normalization) continue;
    values[i] = (values[i] / 255 - static_cast<float>(normalization->mean[i / kLevels])) /
                static_cast<float>(normalization->deviation[i / kLevels]);
  }
  Buffer levels(values.size() * DTypeSize(output.dtype));
  const absl::Status status = CastNumbers(DType::kFloat32, reinterpret_cast<const std::byte*>(values.data()),
                                          values.size(), output.dtype, levels.data());
  if (!status.ok()) return InvalidArgument("a pixel's value of ", status.message(), "; cast it to a wider type");
  return PixelWriter(output, std::move(levels));
}

template <typename Number>
void PixelWriter::WriteLevels(const Pixels& pixels, const PictureTarget& target) const {
  const size_t across = output_.channels_last ? output_.channels : 1;
  const uint64_t to_next_channel = output_.channels_last ? sizeof(Number) : target.plane_stride;
  const auto [height, width] = pixels.size();
  for (int64_t row = 0; row < height; ++row) {
    for (size_t channel = 0; channel < output_.channels; ++channel) {
      const Number* const levels = reinterpret_cast<const Number*>(levels_.data()) + channel * kLevels;
      const auto* const in = reinterpret_cast<const uint8_t*>(pixels.Row(row)) + channel;
      const ptrdiff_t step = pixels.across() * static_cast<ptrdiff_t>(sizeof(Pixel));
      auto* const out = reinterpret_cast<Number*>(target.first + row * target.row_stride + channel * to_next_channel);
#pragma GCC unroll 4
      for (int64_t column = 0; column < width; ++column) out[column * across] = levels[in[column * step]];
    }
  }
}

void PixelWriter::Write(const Pixels& pixels, const PictureTarget& target) const {
  if (output_.dtype == DType::kUint8 && output_.channels == 3 && !output_.channels_last &&
      std::abs(pixels.across()) == 1) {
    return WriteBytePlanes(pixels, target);
  }
  // clang-format off
  switch (DTypeSize(output_.dtype)) {
    case 1: return WriteLevels<uint8_t>(pixels, target);
    case 2: return WriteLevels<uint16_t>(pixels, target);
    case 4: return WriteLevels<uint32_t>(pixels, target);
    default: return WriteLevels<uint64_t>(pixels, target);
  }
  // clang-format on
}

}  // namespace shardfeed::server::image
