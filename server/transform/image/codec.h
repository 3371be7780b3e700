#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_CODEC_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_CODEC_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/transform/image/pixels.h"
#include "server/transform/picture_transform.h"

namespace shardfeed::server::image {

struct Header {
  Size size;
  uint64_t working_bytes = 0;  // To decode it, beside the region that is asked for.
};

// A way in which pictures are stored. Errors give the cause and the way out.
struct Codec {
  absl::StatusOr<Header> (*read_header)(const PictureSource&);

  // What Pillow's convert("RGB") gives, or for a mask its grey values or its palette's indexes. The region is not
  // empty.
  absl::StatusOr<Pixels> (*decode)(const PictureSource&, Region, bool is_mask);

  // Its EXIF data from the TIFF header on, or nothing. Null if the codec has no place for any.
  std::string (*find_exif)(absl::string_view file) = nullptr;
};

extern const Codec kJpeg;
extern const Codec kPng;
extern const Codec kWebp;

// By its contents.
absl::StatusOr<const Codec*> CodecOf(const PictureSource& source);

// From 1 to 8; and 1, which is upright, if the data gives none.
int OrientationIn(absl::string_view exif);

absl::Status Damaged(absl::string_view kind, absl::string_view cause);
absl::Status MaskHasColours();

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_CODEC_H_
