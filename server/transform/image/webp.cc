// WebP, through libwebp. An animation gives its first frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "server/transform/image/codec.h"

namespace shardfeed::server::image {
namespace {

WebPData WebpDataOf(absl::string_view file) { return {reinterpret_cast<const uint8_t*>(file.data()), file.size()}; }

absl::StatusOr<Header> ReadWebpHeader(const PictureSource& source) {
  constexpr uint64_t kCopiesHeld = 4;  // Two canvases, and a lossless picture's own pixels and tables.
  const WebPData data = WebpDataOf(source.bytes);
  int width = 0;
  int height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0) return Damaged("WebP", "its header is damaged");
  return Header{{height, width}, kCopiesHeld * Pixels::BytesFor({height, width})};
}

absl::StatusOr<Pixels> DecodeWebp(const PictureSource& source, Region region, bool is_mask) {
  const WebPData data = WebpDataOf(source.bytes);
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  WebPAnimInfo info;
  uint8_t* canvas = nullptr;
  int time = 0;
  if (WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 || region.rows.end() > info.canvas_height ||
      region.columns.end() > info.canvas_width || WebPAnimDecoderGetNext(decoder.get(), &canvas, &time) == 0) {
    return Damaged("WebP", "it is damaged or cut short");
  }
  Pixels pixels(region.size());
  for (int64_t row = 0; row < region.rows.count; ++row) {
    const int64_t first = (region.rows.first + row) * info.canvas_width + region.columns.first;
    std::memcpy(pixels.Row(row), canvas + first * sizeof(Pixel), region.columns.count * sizeof(Pixel));
    // The format has no grey pictures, so a mask is one whose channels are equal.
    for (int64_t column = 0; is_mask && column < region.columns.count; ++column) {
      const Pixel pixel = pixels.At(row, column);
      if (((pixel ^ pixel >> 8) & 0xFFFF) != 0) return MaskHasColours();
    }
  }
  return pixels;
}

std::string FindWebpExif(absl::string_view file) {
  const WebPData data = WebpDataOf(file);
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return "";
  std::string exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

}  // namespace

const Codec kWebp{ReadWebpHeader, DecodeWebp, FindWebpExif};

}  // namespace shardfeed::server::image
