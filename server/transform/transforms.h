#ifndef SHARDFEED_SERVER_TRANSFORM_TRANSFORMS_H_
#define SHARDFEED_SERVER_TRANSFORM_TRANSFORMS_H_

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "server/format/index_store.h"
#include "server/transform/encoder.h"
#include "server/transform/picture_transform.h"
#include "server/transform/transform.h"

namespace shardfeed::server {

// In the order in which they run.
std::span<const TransformKind> AllTransforms();

// With none declared yet. `program` is the daemon's own, beside which its helpers' files are installed.
std::unique_ptr<Encoders> MakeEncoders(IndexStore& store, const std::filesystem::path& program, size_t cores);

// For a request that has `image`. It takes the place of the other transforms. Errors do not name the field.
absl::StatusOr<std::shared_ptr<const PictureTransform>> BindPictures(const FieldView& request);

// Those that one field goes through. Cheap to copy.
struct Transforms {
  using Steps = std::vector<std::shared_ptr<const Transform>>;

  // `input` is the field's type, unless it has been encoded. With `scales` it is normalised, in place of being
  // unpacked. Errors do not name the field.
  static absl::StatusOr<Transforms> Bind(const Field& field, const FieldView& request, DType input,
                                         const std::optional<ChannelScales>& scales = std::nullopt);

  bool empty() const { return of_stored_rows.empty() && of_samples.empty(); }

  Steps of_stored_rows;
  Steps of_samples;
  DType sample_dtype = DType::kUint8;  // Between the two.
  DType dtype = DType::kUint8;         // After all.
  size_t widest = 0;                   // The size of the largest type on the way.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_TRANSFORMS_H_
