#include "server/transform/transforms.h"

#include <algorithm>
#include <array>

#include "common/status.h"
#include "server/transform/image/image_transform.h"
#include "server/transform/numeric/cast.h"
#include "server/transform/numeric/normalize.h"
#include "server/transform/numeric/unpack.h"
#include "server/transform/tokens/tokenizers.h"

namespace shardfeed::server {

std::span<const TransformKind> AllTransforms() {
  // Those that take stored rows come first.
  static constexpr auto kKinds = std::to_array<TransformKind>({
      {"unpack", BindUnpack},
      {"cast", BindCast},
  });
  return kKinds;
}

std::unique_ptr<Encoders> MakeEncoders(IndexStore& store, const std::filesystem::path& program, size_t cores) {
  return std::make_unique<Tokenizers>(store, program, cores);
}

absl::StatusOr<std::shared_ptr<const PictureTransform>> BindPictures(const FieldView& request) {
  return image::Bind(request);
}

absl::StatusOr<Transforms> Transforms::Bind(const Field& field, const FieldView& request, DType input,
                                            const std::optional<ChannelScales>& scales) {
  Transforms bound{.sample_dtype = input, .dtype = input, .widest = DTypeSize(input)};
  for (const TransformKind& kind : AllTransforms()) {
    SF_ASSIGN_OR_RETURN(std::unique_ptr<const Transform> step, scales && kind.bind == BindUnpack
                                                                   ? MakeNormalize(field, *scales)
                                                                   : kind.bind(field, request, bound.dtype));
    if (step == nullptr) continue;
    const bool takes_rows = step->takes() == Transform::Takes::kStoredRows;
    bound.dtype = step->output();
    bound.widest = std::max(bound.widest, DTypeSize(bound.dtype));
    if (takes_rows) bound.sample_dtype = bound.dtype;
    (takes_rows ? bound.of_stored_rows : bound.of_samples).push_back(std::move(step));
  }
  return bound;
}

}  // namespace shardfeed::server
