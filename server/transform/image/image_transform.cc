#include "server/transform/image/image_transform.h"

#include <algorithm>

#include "common/status.h"
#include "server/transform/image/codec.h"
#include "server/transform/image/geometry.h"
#include "server/transform/image/pixel_writer.h"

namespace shardfeed::server::image {
namespace {

class ImageTransform : public PictureTransform {
 public:
  ImageTransform(Recipe recipe, const Output& output, PixelWriter writer)
      : recipe_(std::move(recipe)), output_(output), writer_(std::move(writer)) {}

  const Output& output() const override { return output_; }

  absl::StatusOr<std::optional<PictureSize>> SizeFor(std::optional<PictureSize> source) const override {
    const auto sets_size = [](const Step& step) { return step.kind != Step::Kind::kFlip && !step.is_shorter_side; };
    std::span<const Step> steps = recipe_.steps;
    Size size;
    if (source) {
      size = {static_cast<int64_t>(source->height), static_cast<int64_t>(source->width)};
    } else {
      steps = {std::ranges::find_if(steps, sets_size), steps.end()};
      if (steps.empty()) return std::nullopt;
      size = steps[0].size;
    }
    const absl::StatusOr<Geometry> any = Geometry::Choose(steps, size, 1, 0);
    if (!any.ok()) return InvalidArgument(any.status().message());
    return SizeOf(*any);
  }

  absl::StatusOr<std::unique_ptr<const PlannedPicture>> Plan(const PictureSource& source,
                                                             uint64_t seed) const override {
    SF_ASSIGN_OR_RETURN(const Codec* codec, CodecOf(source));
    SF_ASSIGN_OR_RETURN(const Header header, codec->read_header(source));
    const bool orients = recipe_.orients && codec->find_exif != nullptr;
    const int orientation = orients ? OrientationIn(codec->find_exif(source.bytes)) : 1;
    SF_ASSIGN_OR_RETURN(Geometry geometry, Geometry::Choose(recipe_.steps, header.size, orientation, seed));
    return std::make_unique<Planned>(*this, source, *codec, header, std::move(geometry));
  }

 private:
  class Planned : public PlannedPicture {
   public:
    Planned(const ImageTransform& transform, const PictureSource& source, const Codec& codec, const Header& header,
            Geometry geometry)
        : transform_(transform), source_(source), codec_(codec), geometry_(std::move(geometry)) {
      size = SizeOf(geometry_);
      box = geometry_.Box();
      working_bytes = header.working_bytes + geometry_.working_bytes();
    }

    absl::Status Render(const PictureTarget& target) const override {
      SF_ASSIGN_OR_RETURN(Pixels pixels, codec_.decode(source_, geometry_.source(), transform_.recipe_.is_mask));
      transform_.writer_.Write(geometry_.Run(std::move(pixels)), target);
      return absl::OkStatus();
    }

   private:
    const ImageTransform& transform_;
    const PictureSource source_;
    const Codec& codec_;
    const Geometry geometry_;
  };

  static PictureSize SizeOf(const Geometry& geometry) {
    return {static_cast<uint64_t>(geometry.size().height), static_cast<uint64_t>(geometry.size().width)};
  }

  const Recipe recipe_;
  const Output output_;
  const PixelWriter writer_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const PictureTransform>> Bind(const FieldView& request) {
  SF_ASSIGN_OR_RETURN(Recipe recipe, Recipe::Parse(request.image));
  const PictureTransform::Output output{
      .dtype = request.cast.value_or(recipe.normalization ? DType::kFloat32 : DType::kUint8),
      .channels = recipe.is_mask ? 1U : 3U,
      .channels_last = recipe.channels_last,
      .has_box = recipe.has_box};
  SF_ASSIGN_OR_RETURN(PixelWriter writer, PixelWriter::Create(output, recipe.normalization));
  return std::make_shared<const ImageTransform>(std::move(recipe), output, std::move(writer));
}

}  // namespace shardfeed::server::image
