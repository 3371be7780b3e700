#include "server/view/picture_field.h"

#include "common/status.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

// Takes a picture's own dimensions from the end of `dimensions`.
absl::StatusOr<PictureField::PixelDimensions> TakePixelDimensions(const ViewField& stored, size_t own_rank,
                                                                  std::vector<size_t>& dimensions) {
  const auto is_channels = [&](size_t d) {
    return !stored.shape[d].ragged &&
           (stored.shape[d].most == 1 || stored.shape[d].most == 3 || stored.shape[d].most == 4);
  };
  const size_t count = std::min<size_t>(own_rank, 3);
  const std::vector own(dimensions.end() - static_cast<ptrdiff_t>(count), dimensions.end());
  dimensions.resize(dimensions.size() - count);
  if (count == 2) return PictureField::PixelDimensions{own[0], own[1]};
  if (count == 3 && is_channels(own[2])) return PictureField::PixelDimensions{own[0], own[1], own[2]};
  if (count == 3 && is_channels(own[0])) return PictureField::PixelDimensions{own[1], own[2], own[0]};
  return InvalidArgument("its shape is not a picture's, which has a height, a width, and before or after them ",
                         "1, 3 or 4 channels or none; take one picture with --slice, or name another field");
}

}  // namespace

absl::StatusOr<PictureField> PictureField::Resolve(const ViewField& stored, bool is_windowed,
                                                   const FieldView& request) {
  if (!IsBlob(stored.dtype) && (stored.dtype != DType::kUint8 || stored.field->is_variable_row)) {
    return InvalidArgument("it holds ", stored.field->is_variable_row ? "lists of " : "", DTypeName(stored.dtype),
                           ", and pictures are files' bytes or arrays of uint8; name another field for --image");
  }
  PictureField field;
  SF_ASSIGN_OR_RETURN(field.transform, BindPictures(request));
  std::vector<size_t> dimensions;
  for (size_t d = 0; d < stored.padded_rank(); ++d) {
    if (!stored.dropped[d]) dimensions.push_back(d);
  }
  std::optional<PictureSize> size;
  if (!IsBlob(stored.dtype)) {
    const size_t own_rank = dimensions.size() - (is_windowed && !stored.dropped[0] ? 1 : 0);
    SF_ASSIGN_OR_RETURN(field.pixels, TakePixelDimensions(stored, own_rank, dimensions));
    const Dimension& height = stored.shape[field.pixels->height];
    const Dimension& width = stored.shape[field.pixels->width];
    if (!height.ragged && !width.ragged) size = {height.most, width.most};
  }
  field.tensor = {
      .field = stored.field, .name = stored.name, .dtype = field.transform->output().dtype, .is_rendered = true};
  std::vector<Dimension>& shape = field.tensor.shape;
  for (const size_t d : dimensions) {
    if (stored.shape[d].ragged) {
      return InvalidArgument("its samples have differing numbers of pictures; cut them to one length with --window");
    }
    field.frames.push_back(shape.emplace_back(stored.shape[d]).most);
  }
  SF_ASSIGN_OR_RETURN(size, field.transform->SizeFor(size));
  const Dimension unknown{0, kUnknownLength, true};
  shape.push_back(size ? Dimension::Fixed(size->height) : unknown);
  shape.push_back(size ? Dimension::Fixed(size->width) : unknown);
  shape.insert(shape.end() - (field.transform->output().channels_last ? 0 : 2),
               Dimension::Fixed(field.transform->output().channels));
  field.tensor.dropped.resize(shape.size());
  return field;
}

PictureSource PictureField::FrameOf(std::span<const uint64_t> shape, const std::byte* numbers, uint64_t frame) const {
  PictureSource source{.channels = pixels->channels ? shape[*pixels->channels] : 1,
                       .size = {shape[pixels->height], shape[pixels->width]},
                       .channels_first = pixels->channels < pixels->height};
  const uint64_t bytes = source.channels * source.size.height * source.size.width;
  source.bytes = {reinterpret_cast<const char*>(numbers) + frame * bytes, bytes};
  return source;
}

}  // namespace shardfeed::server
