#include "server/view/view_field.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"
#include "server/view/normalization.h"
#include "server/view/picture_field.h"
#include "server/view/sample_bytes.h"
#include "server/view/slice.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLongestPadding = uint64_t{1} << 40;

absl::Status ResolveWindow(const FieldView& request, const WindowsLayout* windows, ViewField& view) {
  const Field& field = *view.field;
  if (windows == nullptr || field.take != Field::Take::kRows) {
    if (!request.window_offset && !request.window_length) return absl::OkStatus();
    return InvalidArgument("it is not cut into windows, so it has no part of one; remove --field-window");
  }
  const uint64_t whole = windows->shape().length;
  const uint64_t offset = request.window_offset.value_or(field.window.offset.value_or(0));
  const uint64_t length = request.window_length.value_or(field.window.length.value_or(whole - std::min(whole, offset)));
  if (length == 0 || SaturatingAdd(offset, length) > whole) {
    return InvalidArgument(CountOf(length, "row"), " from offset ", offset, " is no part of a window of ", whole,
                           "; change the window's length, or the field's offset and length");
  }
  view.window = {offset, length};
  return absl::OkStatus();
}

std::vector<Dimension> UnpickedShape(const ViewField& view) {
  const Field& field = *view.field;
  if (field.sparse_indices != nullptr) return {Dimension::Fixed(field.sparse_width)};
  if (view.encoder != nullptr) return {{0, kUnknownLength, true}};
  std::vector<Dimension> shape;
  if (view.has_rows) shape.push_back(view.window.length ? Dimension::Fixed(*view.window.length) : field.rows);
  shape.insert(shape.end(), field.row_shape.begin(), field.row_shape.end());
  for (const uint64_t size : field.member_shape) shape.push_back(Dimension::Fixed(size));
  if (field.has_lengths()) shape.push_back({view.value_length.least, view.value_length.most, true});
  for (const uint64_t size : field.item_shape) shape.push_back(Dimension::Fixed(size));
  if (field.is_list && field.is_variable_row) shape.push_back({0, kUnknownLength, true});
  return shape;
}

// Keeps the first `limit` of what a slice picks. It counts from the start.
void Truncate(Pick& pick, uint64_t limit) {
  const uint64_t stop = SaturatingAdd(pick.start.value_or(0), SaturatingMultiply(limit, pick.step));
  pick.stop = static_cast<int64_t>(std::min<uint64_t>(stop, pick.stop.value_or(INT64_MAX)));
}

absl::Status ResolvePicks(const FieldView& request, const std::set<size_t>& more_ragged, ViewField& view) {
  const Field& field = *view.field;
  view.shape = UnpickedShape(view);
  for (const size_t d : more_ragged) {
    if (field.sparse_indices == nullptr && d < (view.has_rows ? 1 : 0) + field.row_shape.size()) {
      view.shape[d].ragged = true;
    }
  }
  SF_ASSIGN_OR_RETURN(std::vector<SliceItem> items, ParseSlice(request.slice, view.shape.size()));
  std::vector<Pick> picks;
  for (size_t d = 0; d < items.size(); ++d) {
    Pick& pick = items[d].pick;
    Dimension& dimension = view.shape[d];
    if (!pick.Fits(dimension.least)) {
      return InvalidArgument("its slice ", Quoted(request.slice), " has an index out of range: dimension ", d,
                             dimension.ragged ? " can be as short as " : " has size ", dimension.least,
                             "; correct the slice");
    }
    dimension.ragged &= pick.list.empty();
    const bool becomes_blob = view.rows_to_blobs && d + 1 == items.size();
    if (dimension.ragged && view.padding.truncate && !becomes_blob) {
      if (pick.start.value_or(0) < 0 || pick.stop.value_or(0) < 0) {
        return InvalidArgument(
            "its slice counts from the end, so it can't be truncated too; put the limit in the slice");
      }
      Truncate(pick, *view.padding.truncate);
    }
    const bool shrinks_as_it_grows = dimension.ragged && pick.start.value_or(0) < 0 && pick.stop.value_or(-1) >= 0;
    dimension.most = shrinks_as_it_grows ? Pick{pick.start, std::nullopt, pick.step}.Count(dimension.most)
                                         : pick.Count(dimension.most);
    dimension.least = dimension.ragged ? 0 : dimension.most;
    view.dropped.push_back(items[d].drops_dimension);
    picks.push_back(std::move(pick));
  }

  auto next = picks.begin();
  const auto take = [&](size_t count) {
    next += static_cast<ptrdiff_t>(count);
    return std::vector<Pick>(next - static_cast<ptrdiff_t>(count), next);
  };
  if (view.has_rows) view.rows_pick = *next++;
  view.projection = Projection(field.axis, take(field.row_shape.size()));
  view.member_picks = take(field.member_shape.size());
  view.list_picks = take(field.is_list ? 1 + field.item_shape.size() : 0);
  if (next != picks.end()) view.last_pick = *next;
  return absl::OkStatus();
}

// In a mixture, a source that has been tokenised already is only cast to match.
absl::Status ResolveEncoder(const Shaping& shaping, FieldView& request, ViewField& view) {
  if (!AsksForIds(request)) {
    return request.special_tokens ? InvalidArgument("it has special tokens but is not tokenised; add --tokenize")
                                  : absl::OkStatus();
  }
  if (shaping.is_mixed && IsInteger(view.field->dtype)) {
    request.cast = request.cast.value_or(DType::kInt32);
    return absl::OkStatus();
  }
  if (!IsBlob(view.field->dtype) || !UnpickedShape(view).empty()) {
    return InvalidArgument(IsBlob(view.field->dtype) ? "a sample has several texts"
                                                     : absl::StrCat("it holds ", DTypeName(view.field->dtype)),
                           ", and only one text a sample can be tokenised; name another field");
  }
  if (shaping.encoders == nullptr) return NotFound("there is no tokenizer here; ask a daemon that has one");
  std::optional<uint64_t> most = view.padding.truncate;
  if (shaping.cut_to) {
    const uint64_t multiple = std::max<uint64_t>(1, view.padding.length.value_or(view.padding.multiple));
    most = std::min(most.value_or(UINT64_MAX), *shaping.cut_to / multiple * multiple);
  }
  SF_ASSIGN_OR_RETURN(view.encoder, shaping.encoders->Bind(request, request.slice.empty() ? most : std::nullopt));
  return absl::OkStatus();
}

bool IsRowOfIntegers(const ViewField& view) {
  return IsInteger(view.dtype) && std::ranges::count(view.dropped, false) == 1 &&
         (view.RaggedDimensions().empty() || view.shape.size() == 1);
}

std::shared_ptr<const ViewField> LaidOutAs(ViewField view, std::string name, DType dtype, double padding) {
  view.name = std::move(name);
  view.dtype = dtype;
  view.padding.value = padding;
  view.mask = view.positions = false;
  return std::make_shared<const ViewField>(std::move(view));
}

absl::Status ResolveType(const Dataset& dataset, const FieldView& request, ViewField& view) {
  std::optional<ChannelScales> scales;
  if (request.normalize) {
    SF_ASSIGN_OR_RETURN(scales, ScalesFor(dataset, *view.field, request, view.has_rows ? 1 : 0));
  }
  SF_ASSIGN_OR_RETURN(
      view.transforms,
      Transforms::Bind(*view.field, request, view.encoder != nullptr ? DType::kInt32 : view.field->dtype, scales));
  view.dtype = request.cast && IsBlob(*request.cast) ? *request.cast : view.transforms.dtype;
  view.rows_to_blobs = IsBlob(view.dtype) && !IsBlob(view.transforms.dtype);
  return absl::OkStatus();
}

absl::Status CheckPadding(const FieldView& request, const ViewField& view) {
  const Padding& padding = view.padding;
  const std::vector<size_t> ragged = view.RaggedDimensions();
  if (ragged.empty()) {
    if (!request.padding || *request.padding == Padding{.value = request.padding->value}) return absl::OkStatus();
    return InvalidArgument("all its samples have one shape, so there is nothing to pad; slice it in place of that");
  }
  if (padding.multiple == 0 || std::max(padding.multiple, padding.length.value_or(0)) > kLongestPadding) {
    return InvalidArgument("its padding's multiple is 0, or that or its length is over 2^40; correct it");
  }
  if (padding.flat) {
    if (padding.length || padding.multiple != 1 || padding.left) {
      return InvalidArgument(
          "it is asked for flat and padded at once; remove 'flat', or the length, multiple and side");
    }
    const auto before_ragged = view.dropped.begin() + static_cast<ptrdiff_t>(ragged[0]);
    if (ragged.size() == 1 && std::count(view.dropped.begin(), before_ragged, false) == 0) return absl::OkStatus();
    return InvalidArgument(
        "only samples that are ragged in their first dimension alone can be laid end to end; remove 'flat'");
  }
  if (padding.length && *padding.length % padding.multiple != 0) {
    return InvalidArgument("its padding's length ", *padding.length, " is no multiple of ", padding.multiple,
                           "; set one or the other");
  }
  for (const size_t d : ragged) {
    if (padding.length && view.shape[d].most == kUnknownLength) {
      return InvalidArgument("its rows may be longer than the padding's length; set truncate to it");
    }
    if (padding.length && view.shape[d].most > *padding.length) {
      return InvalidArgument("its longest sample has ", FormatCount(view.shape[d].most),
                             " but the padding's length is ", FormatCount(*padding.length),
                             "; raise the length, or set truncate or --max-length to it");
    }
  }
  return CheckPaddingValue(*padding.value, view.dtype);
}

absl::Status ResolveMask(const FieldView& request, ViewField& view) {
  view.mask = request.mask;
  view.positions = request.positions;
  const double value = view.padding.value.value_or(static_cast<double>(request.padding_idx.value_or(0)));
  view.padding.value = value;
  if (!view.mask && !view.positions) return absl::OkStatus();
  const std::vector<size_t> ragged = view.RaggedDimensions();
  const auto first =
      static_cast<size_t>(std::find(view.dropped.begin(), view.dropped.end(), false) - view.dropped.begin());
  const bool holds_tokens = IsInteger(view.dtype) && std::count(view.dropped.begin(), view.dropped.end(), false) == 1;
  view.finds_padding = request.padding_idx || ragged.empty();
  if (view.finds_padding ? !holds_tokens : ragged != std::vector<size_t>{first} || view.has_many_variable_rows()) {
    return InvalidArgument(
        "a mask or positions need samples that are one row of integers, or are ragged in their first ",
        "dimension alone; remove --mask and --positions for it");
  }
  const bool has_whole_value = std::abs(value) <= 0x1p53 && value == std::trunc(value);
  view.padding_idx = request.padding_idx.value_or(has_whole_value ? static_cast<int64_t>(value) : 0);
  return CheckPaddingValue(static_cast<double>(view.padding_idx), view.finds_padding ? view.dtype : DType::kInt64);
}

// The field is read as it is stored. The request's cast and padding are for the pictures.
absl::StatusOr<ViewField> ResolvePictures(const Dataset& dataset, const Field& field, const FieldView& request,
                                          const WindowsLayout* windows, const Shaping& shaping) {
  if (request.normalize) {
    return InvalidArgument("--image does not go with --normalize; add the step normalize to --image");
  }
  if (AsksForIds(request) || request.special_tokens || request.unpack || request.mask || request.positions) {
    return InvalidArgument("--image does not go with --tokenize, --chat, --unpack, --mask or --positions; keep one");
  }
  FieldView as_stored{request.window_offset, request.window_length, request.slice};
  as_stored.rename = request.rename;
  SF_ASSIGN_OR_RETURN(ViewField view, ResolveField(dataset, field, as_stored, {}, windows, {}));
  const bool is_windowed = view.window.length.has_value();
  if (PictureField::HoldsFiles(field,
                               std::count(view.dropped.begin() + (is_windowed ? 1 : 0), view.dropped.end(), false))) {
    as_stored.cast = DType::kBytes;
    SF_ASSIGN_OR_RETURN(view, ResolveField(dataset, field, as_stored, {}, windows, {}));
  }
  if (shaping.goes_by_lengths && !view.RaggedDimensions().empty()) {
    return InvalidArgument("its pictures differ in size, and can't be batched by length; use --batch-size alone");
  }
  SF_ASSIGN_OR_RETURN(PictureField pictures, PictureField::Resolve(view, is_windowed, request));
  Padding& padding = pictures.tensor.padding = request.padding.value_or(Padding());  // The view's is for sequences.
  if (padding.flat || padding.truncate) {
    return InvalidArgument("pictures can't be flat or truncated; crop them with a step of --image");
  }
  for (Dimension& dimension : pictures.tensor.shape) {
    if (dimension.ragged && padding.length) dimension.most = *padding.length;
  }
  padding.value = padding.value.value_or(0);
  SF_RETURN_IF_ERROR(CheckPadding(request, pictures.tensor));
  view.pictures = std::make_shared<const PictureField>(std::move(pictures));
  BoundSampleBytes(view);
  return view;
}

// Whether the request can be checked only against each value's length, which the indexes do not give.
bool NeedsUnknownLengths(const FieldView& request, const ViewField& view) {
  if (view.value_length.most != kUnknownLength) return false;
  const Padding& padding = view.padding;
  if (padding.length && padding.truncate.value_or(kSaturated) > *padding.length) return true;
  const size_t rank = UnpickedShape(view).size();
  const absl::StatusOr<std::vector<SliceItem>> items = ParseSlice(request.slice, rank);
  return items.ok() && !(*items)[view.field->is_list ? 0 : rank - 1].pick.list.empty();
}

}  // namespace

absl::Status CheckPaddingValue(double value, DType dtype) {
  std::array<std::byte, 16> stored{};
  const bool is_whole =
      value == std::trunc(value) && std::abs(value) <= 0x1p53 && (dtype != DType::kBool || value == 0 || value == 1);
  const bool fits =
      IsBlob(dtype)
          ? value == 0
          : (!IsWhole(dtype) || is_whole) &&
                CastNumbers(DType::kFloat64, reinterpret_cast<const std::byte*>(&value), 1, dtype, stored.data()).ok();
  if (fits) return absl::OkStatus();
  return InvalidArgument("the padding value ", value, " is not a value of ", DTypeName(dtype),
                         "; change it, or cast the field");
}

absl::StatusOr<ViewField> ResolveField(const Dataset& dataset, const Field& field, FieldView request,
                                       const Padding& default_padding, const WindowsLayout* windows,
                                       const Shaping& shaping) {
  if (!request.image.empty()) return ResolvePictures(dataset, field, request, windows, shaping);
  ViewField view{.field = &field, .name = request.rename.empty() ? field.name : request.rename};
  view.padding = request.padding.value_or(default_padding);
  view.value_length = field.value_length;
  SF_RETURN_IF_ERROR(ResolveWindow(request, windows, view));
  view.has_rows =
      field.take == Field::Take::kRows ? windows != nullptr : !field.is_scalar && field.sparse_indices == nullptr;
  SF_RETURN_IF_ERROR(ResolveEncoder(shaping, request, view));
  SF_RETURN_IF_ERROR(ResolveType(dataset, request, view));
  if (IsBlob(view.dtype) && !request.padding) view.padding.value = 0;  // The view's value is meant for numbers.
  if (field.is_list && view.has_rows) {
    return InvalidArgument(
        "each of its rows is a nested list, so a sample can take only one; leave it out with --fields");
  }
  if (field.has_lengths() && ((shaping.goes_by_lengths && field.has_length_by_row() && !view.has_rows) ||
                              NeedsUnknownLengths(request, view))) {
    SF_ASSIGN_OR_RETURN(view.lengths, dataset.LengthsOf(field));
    view.value_length = view.lengths->range;
  }
  const auto more_ragged = shaping.ragged.find(field.name);
  SF_RETURN_IF_ERROR(
      ResolvePicks(request, more_ragged == shaping.ragged.end() ? std::set<size_t>() : more_ragged->second, view));
  if (view.rows_to_blobs && (view.shape.empty() || view.dropped.back())) {
    return InvalidArgument("a sample is a single number, so there is no row to cast to ", DTypeName(view.dtype),
                           "; remove the cast");
  }
  SF_RETURN_IF_ERROR(ResolveMask(request, view));
  if (const std::vector<size_t> ragged = view.RaggedDimensions(); !ragged.empty() && view.has_one_length()) {
    uint64_t& most = view.shape[ragged[0]].most;
    view.longest = std::exchange(most, std::min(most, shaping.max_length.value_or(most)));
  }
  SF_RETURN_IF_ERROR(CheckPadding(request, view));
  if (view.RaggedDimensions().empty()) view.padding = {};
  if (AsksForIds(request) && !IsRowOfIntegers(view)) {
    return InvalidArgument("its ids are not one row of integers; remove the cast or the slice");
  }
  if (request.chat) view.assistant_mask = LaidOutAs(view, view.name + kAssistantSuffix, DType::kBool, 0);
  BoundSampleBytes(view);
  return view;
}

absl::Status AddLabels(std::span<ViewField> fields, const View& view) {
  auto field = std::ranges::find_if(
      fields, [](const ViewField& each) { return each.pictures == nullptr && !each.RaggedDimensions().empty(); });
  if (field == fields.end()) field = std::ranges::find_if(fields, IsRowOfIntegers);
  if (field == fields.end() || !IsRowOfIntegers(*field)) {
    return InvalidArgument(
        "--labels needs a row of tokens, and ", field == fields.end() ? "no field" : "the field " + Quoted(field->name),
        field == fields.end() ? " is" : " is not", " one; use --tokenize, or put the tokens first in --fields");
  }
  ViewField source = *field;
  // A ragged field's lengths tell its padding apart, even from an end token of the same id.
  const auto request = view.field_views.find(source.field->name);
  source.finds_padding =
      source.RaggedDimensions().empty() && request != view.field_views.end() && request->second.padding_idx;
  if (source.finds_padding) source.padding_idx = *request->second.padding_idx;
  field->labels = LaidOutAs(std::move(source), kLabels, DType::kInt64, kIgnoredLabel);
  BoundSampleBytes(*field);
  return absl::OkStatus();
}

}  // namespace shardfeed::server
