#include "server/dataset/field/stacking.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "server/dataset/derived/stack.h"
#include "server/dataset/field/meanings.h"

namespace shardfeed::server {
namespace {

// The shape of one channel: that of the part with the fewest dimensions, not counting one that is picked by a list.
Shape GridOf(std::span<const Field> parts) {
  std::optional<Shape> grid;
  for (const Field& part : parts) {
    Shape own = part.PlainRowShape();
    if (!part.channel_names.empty()) own.erase(own.begin());
    if (!grid || own.size() < grid->size()) grid = own;
  }
  return *grid;
}

absl::StatusOr<StackPart> ChannelsOf(const Field& part, const Shape& grid, std::span<const std::string> grid_names) {
  if (!part.has_plain_rows() || part.take != Field::Take::kRows) {
    return FailedPrecondition(Quoted(part.path), " does not have rows of plain numbers; leave it out of 'stack'");
  }
  if (!part.unpack_problem.empty()) return FailedPrecondition(part.unpack_problem);
  const Shape shape = part.PlainRowShape();
  if (shape == grid) return StackPart();
  const bool has_more = shape.size() == grid.size() + 1;
  // The dimensions' names may tell where their sizes do not.
  const std::span<const std::string> names = part.row_dimensions;
  const bool is_named = has_more && names.size() == shape.size() && !grid_names.empty();
  const bool ends_in_grid = is_named && std::ranges::equal(names.last(grid.size()), grid_names);
  const bool starts_with_grid = is_named && !ends_in_grid && std::ranges::equal(names.first(grid.size()), grid_names);
  const bool may_lead = has_more && !starts_with_grid && std::equal(grid.begin(), grid.end(), shape.begin() + 1);
  const bool may_trail = has_more && !ends_in_grid && !grid.empty() && part.channel_names.empty() &&
                         std::equal(grid.begin(), grid.end(), shape.begin());
  if (may_lead != may_trail) {
    return StackPart{.channels = may_lead ? shape.front() : shape.back(), .has_channels_last = may_trail};
  }
  return FailedPrecondition("a row of ", Quoted(part.path), " has the shape ", FormatShape(shape), ", which ",
                            may_lead ? "could have channels first or last" : "is not channels", " of ",
                            FormatShape(grid), "; leave it out of 'stack'");
}

// A square grid would not show that one part has it the other way round.
absl::Status CheckDimensions(std::span<const Field> parts, std::span<const StackPart> cuts, size_t rank) {
  std::optional<std::pair<const Field*, std::vector<std::string>>> first;
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::span<const std::string> all = parts[i].row_dimensions;
    if (all.size() < rank) continue;
    const std::span<const std::string> own = cuts[i].has_channels_last ? all.first(rank) : all.last(rank);
    if (!first) first = {&parts[i], {own.begin(), own.end()}};
    if (std::ranges::equal(own, first->second)) continue;
    return FailedPrecondition(Quoted(parts[i].path), " has the dimensions ", QuotedList(parts[i].row_dimensions),
                              " but ", Quoted(first->first->path), " has ", QuotedList(first->first->row_dimensions),
                              "; stack them apart, or set mixed_labels = true for the field");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Field> StackFields(FieldContext& context, const FieldConfig& config, std::span<const Field> parts) {
  const Shape grid = GridOf(parts);
  Field field{.name = ValidUtf8(config.name),
              .path = absl::StrJoin(config.stack, ","),
              .window = parts[0].window,
              .starts = parts[0].starts,
              .dtype = DType::kFloat32,
              .rows = parts[0].rows,
              .channel_axis = 0};
  const auto plain = std::ranges::find(parts, grid, &Field::PlainRowShape);
  std::vector<StackPart> cuts;
  for (const Field& part : parts) {
    SF_ASSIGN_OR_RETURN(
        cuts.emplace_back(),
        ChannelsOf(part, grid, plain == parts.end() ? std::vector<std::string>() : plain->row_dimensions));
    if (part.starts != field.starts) {
      return FailedPrecondition(Quoted(part.path), " has other numbers of rows than ", Quoted(parts[0].path),
                                "; leave it out of 'stack'");
    }
    if (DTypeSize(part.dtype) > 2 && part.dtype != DType::kFloat32) field.dtype = DType::kFloat64;
    for (uint64_t i = 0; i < cuts.back().channels; ++i) {
      const std::string which = i < part.channel_names.size() ? part.channel_names[i] : absl::StrCat(i);
      field.channel_names.push_back(
          ValidUtf8(part.PlainRowShape() == grid ? part.path : absl::StrCat(part.path, "_", which)));
    }
  }
  if (!config.mixed_labels) SF_RETURN_IF_ERROR(CheckDimensions(parts, cuts, grid.size()));
  field.columns.resize(parts[0].columns.size());
  for (size_t column = 0; column < field.columns.size(); ++column) {
    if (parts[0].RowCount(column) == 0) continue;
    for (size_t i = 0; i < parts.size(); ++i) {
      cuts[i].column = parts[i].columns[column];
      cuts[i].scaling = parts[i].ScalingOf(column);
    }
    field.columns[column] = StackOf(context.set, field.name, cuts, grid, field.dtype);
  }
  field.row_shape = {Dimension::Fixed(field.channel_names.size())};
  for (const uint64_t size : grid) field.row_shape.push_back(Dimension::Fixed(size));
  field.largest_element = DTypeSize(field.dtype);
  field.unpacked_dtype = field.dtype;
  ShowLabels(field.channel_names, field, context.attribute_room);
  return field;
}

}  // namespace shardfeed::server
