// PNG, through libpng.
#include <png.h>

#include <algorithm>
#include <cstring>

#include "common/status.h"
#include "server/transform/image/codec.h"

namespace shardfeed::server::image {
namespace {

class PngReader {
 public:
  explicit PngReader(absl::string_view file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, [](png_structp, const char*) {})),
        info(png_create_info_struct(png)),
        rest_(file) {}
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  // An error jumps out of `calls`, so they hold nothing that has a destructor.
  template <typename Calls>
  absl::Status Try(Calls calls) {
    if (setjmp(png_jmpbuf(png)) != 0) return Damaged("PNG", cause_);
    calls();
    return absl::OkStatus();
  }

  absl::Status ReadHeader() {
    return Try([this] {
      png_set_read_fn(png, this, Read);
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // All that pixels do not depend on.
      png_read_info(png, info);
    });
  }

  Size size() const { return {png_get_image_height(png, info), png_get_image_width(png, info)}; }

  png_structp png;
  png_infop info;

 private:
  [[noreturn]] static void Fail(png_structp png, const char* cause) {
    static_cast<PngReader*>(png_get_error_ptr(png))->cause_ = cause;
    png_longjmp(png, 1);
  }

  static void Read(png_structp png, png_bytep out, size_t size) {
    absl::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "it is cut short");
    std::memcpy(out, rest.data(), size);
    rest.remove_prefix(size);
  }

  absl::string_view rest_;
  std::string cause_;
};

absl::StatusOr<Header> ReadPngHeader(const PictureSource& source) {
  PngReader reader(source.bytes);
  SF_RETURN_IF_ERROR(reader.ReadHeader());
  return Header{reader.size(), Pixels::BytesFor({reader.size().height + 8, reader.size().width})};
}

// Each row begins with its values, of one byte or two. Pillow clips them at 255. False if any is clipped.
bool WidenGrey(const Pixels& pixels, bool has_two_bytes) {
  uint32_t most = 0;
  for (int64_t row = 0; row < pixels.size().height; ++row) {
    const auto* const in = reinterpret_cast<const uint8_t*>(pixels.Row(row));
    for (int64_t column = pixels.size().width - 1; column >= 0; --column) {
      const uint32_t value = has_two_bytes ? in[2 * column] << 8 | in[2 * column + 1] : in[column];
      most = std::max(most, value);
      pixels.At(row, column) = std::min(value, 255U) * PixelOf(1, 1, 1);
    }
  }
  return most <= 255;
}

absl::StatusOr<Pixels> DecodePng(const PictureSource& source, Region region, bool is_mask) {
  PngReader reader(source.bytes);
  SF_RETURN_IF_ERROR(reader.ReadHeader());
  png_structp png = reader.png;
  const int type = png_get_color_type(png, reader.info);
  const bool has_two_bytes = png_get_bit_depth(png, reader.info) == 16;
  if (is_mask && (type == PNG_COLOR_TYPE_RGB || type == PNG_COLOR_TYPE_RGBA)) return MaskHasColours();
  const bool is_read_as_stored = is_mask || (type == PNG_COLOR_TYPE_GRAY && has_two_bytes);
  Pixels pixels(reader.size());
  SF_RETURN_IF_ERROR(reader.Try([&] {
    if (is_read_as_stored) {
      png_set_packing(png);
      png_set_strip_alpha(png);
    } else {
      png_set_expand(png);
      png_set_strip_16(png);
      png_set_gray_to_rgb(png);
      png_set_filler(png, 0, PNG_FILLER_AFTER);
    }
    for (int passes = png_set_interlace_handling(png); passes > 0; --passes) {
      for (int64_t row = 0; row < pixels.size().height; ++row) {
        png_read_row(png, reinterpret_cast<png_bytep>(pixels.Row(row)), nullptr);
      }
    }
  }));
  if (is_read_as_stored && !WidenGrey(pixels, has_two_bytes) && is_mask) {
    return absl::OutOfRangeError("it has values over 255, which a mask can't keep; decode the field in the trainer");
  }
  pixels.Crop(region);
  return pixels;
}

// The library would find one that follows the pixels only by decoding them.
std::string FindPngExif(absl::string_view file) {
  constexpr uint64_t kSignature = 8;
  constexpr uint64_t kAroundChunk = 12;
  for (uint64_t at = kSignature; at + kAroundChunk <= file.size();) {
    const uint64_t size = png_get_uint_32(reinterpret_cast<const uint8_t*>(&file[at]));
    if (file.substr(at + 4, 4) == "eXIf") return std::string(file.substr(at + 8, size));
    at += kAroundChunk + size;
  }
  return "";
}

}  // namespace

const Codec kPng{ReadPngHeader, DecodePng, FindPngExif};

}  // namespace shardfeed::server::image
