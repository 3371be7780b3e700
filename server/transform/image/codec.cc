#include "server/transform/image/codec.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace shardfeed::server::image {
namespace {

absl::StatusOr<Header> ReadArrayHeader(const PictureSource& source) {
  return Header{{static_cast<int64_t>(source.size.height), static_cast<int64_t>(source.size.width)}};
}

absl::StatusOr<Pixels> CopyArray(const PictureSource& source, Region region, bool is_mask) {
  if (is_mask && source.channels > 1) return MaskHasColours();
  const uint64_t across = source.channels_first ? 1 : source.channels;
  const uint64_t to_next_channel = source.channels == 1    ? 0
                                   : source.channels_first ? source.size.height * source.size.width
                                                           : 1;
  Pixels pixels(region.size());
  for (int64_t row = 0; row < region.rows.count; ++row) {
    const auto* in = reinterpret_cast<const uint8_t*>(source.bytes.data()) +
                     ((region.rows.first + row) * source.size.width + region.columns.first) * across;
    Pixel* const out = pixels.Row(row);
    for (int64_t column = 0; column < region.columns.count; ++column, in += across) {
      out[column] = PixelOf(in[0], in[to_next_channel], in[2 * to_next_channel]);
    }
  }
  return pixels;
}

constexpr Codec kArray{ReadArrayHeader, CopyArray};

}  // namespace

absl::StatusOr<const Codec*> CodecOf(const PictureSource& source) {
  if (source.channels > 0) return &kArray;
  const auto has = [file = source.bytes](size_t place, absl::string_view magic) {
    return file.size() > place && absl::StartsWith(file.substr(place), magic);
  };
  if (has(0, "\xFF\xD8\xFF")) return &kJpeg;
  if (has(0, "\x89PNG")) return &kPng;
  if (has(0, "RIFF") && has(8, "WEBP")) return &kWebp;
  if (source.bytes.empty()) return DataLoss("it is empty; restore it from a good copy");
  const char* kind = has(0, "GIF8")                  ? "a GIF picture, and "
                     : has(0, "BM")                  ? "a BMP picture, and "
                     : has(0, "II*") || has(0, "MM") ? "a TIFF picture, and "
                     : has(4, "ftyp")                ? "an AVIF or HEIF picture or a video, and "
                                                     : "";
  return DataLoss("it is ", kind, "not a JPEG, PNG or WebP picture; convert it, or decode the field in the trainer");
}

int OrientationIn(absl::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kShortType = 3;
  constexpr uint64_t kEntryBytes = 12;
  exif = absl::StripPrefix(exif, absl::string_view("Exif\0\0", 6));
  const auto number = [exif, is_big_endian = absl::StartsWith(exif, "MM")](uint64_t place, uint64_t bytes) {
    uint64_t value = 0;
    for (uint64_t i = 0; i < bytes && place + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[place + (is_big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t orientation = number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

absl::Status Damaged(absl::string_view kind, absl::string_view cause) {
  return DataLoss("its ", kind, " picture can't be decoded (", cause, "); restore it from a good copy");
}

absl::Status MaskHasColours() {
  return absl::OutOfRangeError(
      "it has colours, and a mask is grey or has a palette; remove the step 'mask', and resize it with filter=nearest");
}

}  // namespace shardfeed::server::image
