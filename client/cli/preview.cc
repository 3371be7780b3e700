#include "client/cli/preview.h"

#include <png.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

// A picture of uint8, with its channels first.
struct Tile {
  const uint8_t* values;
  uint64_t channels, height, width;

  uint8_t At(uint64_t row, uint64_t column, uint64_t channel) const {
    if (channels == 3) return values[(channel * height + row) * width + column];
    return values[row * width + column] * (97 + 58 * channel);
  }
};

// Sample by sample.
std::vector<Tile> TilesOf(const Batch& batch, const View& view) {
  std::vector<Tile> tiles;
  for (size_t sample = 0; sample < batch.valid; ++sample) {
    for (const auto& [name, request] : view.field_views) {
      if (request.image.empty()) continue;
      const auto field =
          std::ranges::find(batch.fields, request.rename.empty() ? name : request.rename, &Batch::Field::name);
      if (field == batch.fields.end() || field->tensor.shape().size() < 4) continue;
      const auto& shape = field->tensor.shape();
      const std::span<const std::byte> bytes = field->tensor.bytes();
      Tile tile{nullptr, shape[shape.size() - 3], shape[shape.size() - 2], shape.back()};
      const uint64_t in_sample = bytes.size() / shape[0];
      for (uint64_t at = 0; at < in_sample; at += tile.channels * tile.height * tile.width) {
        tile.values = reinterpret_cast<const uint8_t*>(&bytes[sample * in_sample + at]);
        tiles.push_back(tile);
      }
    }
  }
  return tiles;
}

}  // namespace

absl::Status PrepareForPreview(View& view) {
  bool has_pictures = false;
  for (auto& [name, request] : view.field_views) {
    if (request.image.empty()) continue;
    has_pictures = true;
    const std::string steps = std::exchange(request.image, "decode");
    for (absl::string_view step : absl::StrSplit(steps, ',')) {
      step = absl::StripAsciiWhitespace(step);
      if (!absl::StartsWith(step, "normalize") && step != "channels_last") absl::StrAppend(&request.image, ",", step);
    }
    request.cast.reset();
    if (request.padding) request.padding->value = 0;
  }
  if (has_pictures) return absl::OkStatus();
  return InvalidArgument("--preview: no field is a picture; name one with --image, as in --image image:decode");
}

absl::Status SavePreview(const Batch& batch, const View& view, const std::string& path) {
  constexpr uint64_t kGap = 2;
  const std::vector<Tile> tiles = TilesOf(batch, view);
  if (tiles.empty()) return FailedPrecondition("--preview: the batch has no pictures; ask for another rank or step");
  const uint64_t height = kGap + std::ranges::max(tiles, {}, &Tile::height).height;
  const uint64_t width = kGap + std::ranges::max(tiles, {}, &Tile::width).width;
  const uint64_t across =
      RoundUp(static_cast<uint64_t>(std::ceil(std::sqrt(tiles.size()))), tiles.size() / batch.valid);
  png_image sheet{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(across * width - kGap),
                  .height = static_cast<png_uint_32>(DivideRoundingUp(tiles.size(), across) * height - kGap),
                  .format = PNG_FORMAT_RGB};
  std::vector<uint8_t> pixels(uint64_t{3} * sheet.width * sheet.height, 255);
  for (size_t i = 0; i < tiles.size(); ++i) {
    for (uint64_t row = 0; row < tiles[i].height; ++row) {
      uint8_t* const out = &pixels[3 * ((i / across * height + row) * sheet.width + i % across * width)];
      for (uint64_t at = 0; at < 3 * tiles[i].width; ++at) out[at] = tiles[i].At(row, at / 3, at % 3);
    }
  }
  if (png_image_write_to_file(&sheet, path.c_str(), 0, pixels.data(), 0, nullptr) != 0) return absl::OkStatus();
  return FailedPrecondition(Printable(path), ": it can't be written: ", sheet.message, "; give --preview another path");
}

}  // namespace shardfeed
