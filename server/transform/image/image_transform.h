#ifndef SHARDFEED_SERVER_TRANSFORM_IMAGE_IMAGE_TRANSFORM_H_
#define SHARDFEED_SERVER_TRANSFORM_IMAGE_IMAGE_TRANSFORM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/transform/picture_transform.h"
#include "shardfeed/view.h"

namespace shardfeed::server::image {

// For the request's `image` and `cast`. Errors do not name the field.
absl::StatusOr<std::shared_ptr<const PictureTransform>> Bind(const FieldView& request);

}  // namespace shardfeed::server::image

#endif  // SHARDFEED_SERVER_TRANSFORM_IMAGE_IMAGE_TRANSFORM_H_
