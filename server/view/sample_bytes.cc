#include "server/view/sample_bytes.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "server/format/numbers.h"
#include "server/view/picture_field.h"

namespace shardfeed::server {
namespace {

// For a sample of this shape, whose stored values have `value_length` and whose slice has `slice_rows`.
SampleBytes BytesOf(const ViewField& view, const Shape& shape, uint64_t value_length, uint64_t slice_rows) {
  const Field& field = *view.field;
  const std::vector<size_t> ragged = view.RaggedDimensions();
  SampleBytes bytes{.length = ragged.empty() ? 0 : shape[ragged[0]]};
  const uint64_t values = SaturatingProduct(shape);
  uint64_t padded = 1;
  uint64_t rows_of_values = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    rows_of_values = padded;
    const bool is_padded = view.shape[d].ragged && d < view.padded_rank();
    padded = SaturatingMultiply(padded, is_padded ? view.PaddedSize(shape[d]) : shape[d]);
  }
  // A blob or a variable row also has an offset or a length.
  const uint64_t value_size =
      IsBlob(field.dtype) && view.encoder == nullptr ? value_length + 8 : std::max<uint64_t>(1, DTypeSize(view.dtype));
  const uint64_t marks = (view.labels != nullptr ? 8 : 0) + (view.assistant_mask != nullptr ? 1 : 0);
  const uint64_t extras = (view.mask ? 1 : 0) + (view.positions ? 8 : 0) + marks;
  bytes.batch = SaturatingAdd(SaturatingMultiply(padded, value_size + extras), 8 * ragged.size());
  if (field.is_variable_row || view.rows_to_blobs) {
    bytes.batch = SaturatingAdd(bytes.batch, SaturatingMultiply(rows_of_values, 8));
  }
  if (IsReadInPlace(view)) return bytes;
  if (view.encoder != nullptr) {
    bytes.working = SaturatingAdd(SaturatingMultiply(2, value_length + 64),
                                  SaturatingMultiply(values, kEncodingBytes + 2 * view.transforms.widest + marks));
    return bytes;
  }

  const uint64_t elements = SaturatingProduct(std::span(shape).first((view.has_rows ? 1 : 0) + field.row_shape.size()),
                                              field.sparse_indices != nullptr ? slice_rows : 1);
  const uint64_t widest = view.transforms.widest;
  const uint64_t per_element = field.largest_element + (field.sparse_indices != nullptr ? 24 + widest : 0) +
                               (field.member_shape.empty() ? 0 : SaturatingProduct(field.member_shape, 16));
  const uint64_t in_value = view.is_one_variable_row() && view.last_pick.IsAll()
                                ? shape[0]
                                : SaturatingProduct(field.item_shape, value_length);
  const uint64_t variable = field.has_lengths()
                                ? SaturatingMultiply(field.is_list ? 1 : rows_of_values,
                                                     SaturatingAdd(SaturatingMultiply(in_value, widest), 64))
                                : 0;
  bytes.working =
      SaturatingAdd(SaturatingAdd(SaturatingMultiply(elements, per_element), variable),
                    SaturatingMultiply(values, IsBlob(field.dtype) ? value_length + 64 : 2 * widest + marks));
  return bytes;
}

// The longest, unless that is far above the mean. Padding makes every sample as long as its batch's longest.
uint64_t UsualLength(uint64_t mean, uint64_t longest, bool is_padded) {
  constexpr uint64_t kFarAbove = 16;
  if (longest != kUnknownLength && longest / kFarAbove <= mean) return longest;
  return std::min(longest, SaturatingMultiply(std::max<uint64_t>(1, mean), is_padded ? 4 : 2));
}

// A side that only a picture's header would tell counts as `unknown_side`.
void AddPictures(const PictureField& pictures, uint64_t unknown_side, SampleBytes& bytes) {
  constexpr uint64_t kBytesForPlan = 1024;
  const ViewField& tensor = pictures.tensor;
  uint64_t size = DTypeSize(tensor.dtype);
  for (const Dimension& each : tensor.shape) {
    size = SaturatingMultiply(size, each.ragged ? tensor.PaddedSize(unknown_side) : each.most);
  }
  bytes.batch = SaturatingAdd(size, SaturatingProduct(pictures.frames, (kBoxNumbers + 2) * sizeof(int64_t)));
  bytes.working = SaturatingAdd(bytes.working, SaturatingProduct(pictures.frames, kBytesForPlan));
}

}  // namespace

void BoundSampleBytes(ViewField& view) {
  const Field& field = *view.field;
  Shape shape;
  for (const Dimension& dimension : view.shape) shape.push_back(dimension.most);
  view.worst = BytesOf(view, shape, view.value_length.most, field.rows.most);

  const bool is_padded = !view.padding.flat && !view.RaggedDimensions().empty();
  const uint64_t value_length = UsualLength(field.mean_length, view.value_length.most, is_padded);
  const uint64_t slice_rows =
      field.take == Field::Take::kSlices ? UsualLength(field.mean_rows, field.rows.most, is_padded) : field.rows.most;
  const auto shorten = [&](size_t d, uint64_t size) {
    if (view.shape[d].ragged) shape[d] = std::min(shape[d], size);
  };
  if (view.has_rows && field.take == Field::Take::kSlices) shorten(0, slice_rows);
  if (view.encoder != nullptr) shorten(0, value_length / 3 + 1);
  if (field.is_list) shorten(0, value_length);
  // The mean of a list of rows counts its numbers, so it stands for both dimensions.
  if (field.is_variable_row) shorten(shape.size() - 1, field.is_list ? 1 : value_length);
  view.usual = BytesOf(view, shape, value_length, slice_rows);
  if (view.pictures == nullptr) return;
  constexpr uint64_t kUsualSide = 512;
  AddPictures(*view.pictures, kUnknownLength, view.worst);
  AddPictures(*view.pictures, kUsualSide, view.usual);
}

}  // namespace shardfeed::server
