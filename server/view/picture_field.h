#ifndef SHARDFEED_SERVER_VIEW_PICTURE_FIELD_H_
#define SHARDFEED_SERVER_VIEW_PICTURE_FIELD_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "server/transform/picture_transform.h"
#include "server/view/view.h"

namespace shardfeed::server {

// What becomes of a field's values where they are pictures. A sample may have several, such as a window's frames.
struct PictureField {
  // Whether a field of uint8 with this many dimensions, apart from a window's, holds files and not pixels.
  static bool HoldsFiles(const Field& field, size_t rank) {
    return field.dtype == DType::kUint8 && (rank == 1 || (field.is_variable_row && !field.is_list));
  }

  // `stored` is the field as it is read. Errors do not name it.
  static absl::StatusOr<PictureField> Resolve(const ViewField& stored, bool is_windowed, const FieldView& request);

  // The picture of a sample's frame, given the sample's shape and all its numbers, if they are pixels.
  PictureSource FrameOf(std::span<const uint64_t> shape, const std::byte* numbers, uint64_t frame) const;

  std::shared_ptr<const PictureTransform> transform;
  Shape frames;  // The sizes of the dimensions before a picture's own.

  // Among the stored dimensions, unless the pictures are files.
  struct PixelDimensions {
    size_t height, width;
    std::optional<size_t> channels;
  };
  std::optional<PixelDimensions> pixels;

  ViewField tensor;  // As the batch has it. Its padding is for the caller to set.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_PICTURE_FIELD_H_
