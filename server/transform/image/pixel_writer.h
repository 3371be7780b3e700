#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_PIXEL_WRITER_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_PIXEL_WRITER_H_

#include <cstddef>
#include <optional>

#include "absl/status/statusor.h"
#include "common/buffer.h"
#include "server/transform/image/steps.h"
#include "server/transform/picture_transform.h"

namespace shardfeed::server::image {

// Writes pixels as a tensor's numbers. Immutable.
class PixelWriter {
 public:
  // It fails if some level of a channel would not fit the type.
  static absl::StatusOr<PixelWriter> Create(const PictureTransform::Output& output,
                                            const std::optional<Normalization>& normalization);

  void Write(const Pixels& pixels, const PictureTarget& target) const;

 private:
  PixelWriter(const PictureTransform::Output& output, Buffer levels) : output_(output), levels_(std::move(levels)) {}

  template <typename Number>
  void WriteLevels(const Pixels& pixels, const PictureTarget& target) const;

  PictureTransform::Output output_;
  Buffer levels_;  // By channel, what each of its 256 levels becomes.
};

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_PIXEL_WRITER_H_
