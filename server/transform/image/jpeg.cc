// JPEG, through libjpeg-turbo. Only the rows and columns that are wanted are turned into pixels.
#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <span>

#include "absl/strings/match.h"
#include "common/status.h"
#include "server/transform/image/codec.h"

// clang-format off
#include <jpeglib.h>  // It needs <cstdio>,
#include <jerror.h>   // and this needs it.
// clang-format on

namespace shardfeed::server::image {
namespace {

class JpegReader {
 public:
  explicit JpegReader(absl::string_view file) : file_(file) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = LimitScans;
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info); }

  // An error jumps out of `calls`, so they hold nothing that has a destructor.
  template <typename Calls>
  absl::Status Try(Calls calls) {
    if (setjmp(jump_) != 0) return Damaged("JPEG", cause_.data());
    calls();
    return absl::OkStatus();
  }

  absl::Status ReadHeader(bool keeps_exif = false) {
    return Try([&] {
      jpeg_create_decompress(&info);
      info.progress = &progress_;
      jpeg_mem_src(&info, reinterpret_cast<const uint8_t*>(file_.data()), file_.size());
      if (keeps_exif) jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info, TRUE);
      has_scans_ = jpeg_has_multiple_scans(&info) != 0;
    });
  }

  bool has_scans() const { return has_scans_; }

  jpeg_decompress_struct info{};

 private:
  static JpegReader& Of(j_common_ptr common) { return *static_cast<JpegReader*>(common->client_data); }

  [[noreturn]] static void Fail(j_common_ptr common) {
    common->err->format_message(common, Of(common).cause_.data());
    std::longjmp(Of(common).jump_, 1);
  }

  // After most warnings the library makes pixels up. In a lone Huffman scan, another warning tells if the missing end
  // held any.
  static void Warn(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_ADOBE_XFORM || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_NOT_SEQUENTIAL ||
                             (code == JWRN_JPEG_EOF && !Of(common).has_scans_ && Of(common).info.arith_code == 0);
    if (level < 0 && !is_harmless) Fail(common);
  }

  // Each scan costs a pass over the picture, and only a few bytes. Real files have about ten.
  static void LimitScans(j_common_ptr common) {
    constexpr int kMostScans = 256;
    JpegReader& reader = Of(common);
    if (reader.info.input_scan_number <= kMostScans) return;
    std::snprintf(reader.cause_.data(), reader.cause_.size(), "it has over %d scans", kMostScans);
    std::longjmp(reader.jump_, 1);
  }

  const absl::string_view file_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> cause_{};
  bool has_scans_ = false;
};

// Colours are smoothed with their neighbours', which the library does not look for outside its crop.
constexpr int64_t kJpegMargin = 4;

absl::StatusOr<Header> ReadJpegHeader(const PictureSource& source) {
  constexpr uint64_t kLargestBlock = 32;
  JpegReader reader(source.bytes);
  SF_RETURN_IF_ERROR(reader.ReadHeader());
  const Size size{reader.info.image_height, reader.info.image_width};
  const uint64_t rows_held = kLargestBlock + (reader.has_scans() ? size.height : 0);
  const uint64_t coefficients = rows_held * (size.width + kLargestBlock) * reader.info.num_components * sizeof(JCOEF);
  return Header{size, coefficients + size.height * (kLargestBlock + 2 * kJpegMargin) * sizeof(Pixel)};
}

// As Pillow does it. Such files hold 255 less each ink.
void InksToColours(const Pixels& pixels) {
  for (int64_t row = 0; row < pixels.size().height; ++row) {
    for (Pixel& pixel : std::span(pixels.Row(row), pixels.size().width)) {
      const auto colour = [inks = pixel, white = pixel >> 24](int shift) {
        const uint32_t product = (255 - (inks >> shift & 255)) * white + 128;
        return white - ((product + (product >> 8)) >> 8);
      };
      pixel = PixelOf(colour(0), colour(8), colour(16));
    }
  }
}

absl::StatusOr<Pixels> DecodeJpeg(const PictureSource& source, Region region, bool is_mask) {
  JpegReader reader(source.bytes);
  jpeg_decompress_struct& info = reader.info;
  SF_RETURN_IF_ERROR(reader.ReadHeader());
  if (is_mask && info.num_components > 1) return MaskHasColours();
  info.out_color_space = info.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
  JDIMENSION left = std::max<int64_t>(0, region.columns.first - kJpegMargin);
  JDIMENSION width = std::min<int64_t>(info.image_width, region.columns.end() + kJpegMargin) - left;
  SF_RETURN_IF_ERROR(reader.Try([&] {
    jpeg_start_decompress(&info);
    jpeg_crop_scanline(&info, &left, &width);  // It moves the left edge to a block's.
    jpeg_skip_scanlines(&info, region.rows.first);
  }));
  Pixels pixels({region.rows.count, width});
  SF_RETURN_IF_ERROR(reader.Try([&] {
    std::array<JSAMPROW, 4> rows{};
    for (int64_t done = 0; done < region.rows.count;) {
      const int64_t count = std::min<int64_t>(rows.size(), region.rows.count - done);
      for (int64_t i = 0; i < count; ++i) rows[i] = reinterpret_cast<JSAMPROW>(pixels.Row(done + i));
      done += jpeg_read_scanlines(&info, rows.data(), count);
    }
  }));
  pixels.Crop({{0, region.rows.count}, {region.columns.first - left, region.columns.count}});
  if (info.out_color_space == JCS_CMYK) InksToColours(pixels);
  return pixels;
}

std::string FindJpegExif(absl::string_view file) {
  JpegReader reader(file);
  if (!reader.ReadHeader(true).ok()) return "";
  for (const jpeg_marker_struct* marker = reader.info.marker_list; marker != nullptr; marker = marker->next) {
    const absl::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (absl::StartsWith(data, "Exif")) return std::string(data);
  }
  return "";
}

}  // namespace

const Codec kJpeg{ReadJpegHeader, DecodeJpeg, FindJpegExif};

}  // namespace shardfeed::server::image
