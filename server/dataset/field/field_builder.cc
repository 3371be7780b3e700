#include "server/dataset/field/field_builder.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/convention/convention.h"
#include "server/convention/sparse_matrix.h"
#include "server/dataset/field/cutting.h"
#include "server/dataset/field/field_tables.h"
#include "server/dataset/field/meanings.h"
#include "server/dataset/field/scaling.h"
#include "server/dataset/field/sparse.h"
#include "server/dataset/field/stacking.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

Shape FullShape(const Column& column) {
  Shape shape = column.shape();
  shape.insert(shape.end(), column.member->shape.begin(), column.member->shape.end());
  return shape;
}

class FieldBuilder {
 public:
  FieldBuilder(FieldContext& context, const FieldConfig& config, LayoutKind layout, const std::vector<Object>& objects)
      : context_(context),
        set_(context.set),
        config_(config),
        layout_(layout),
        objects_(objects),
        path_(layout == LayoutKind::kRecords ? "." : config.Path()) {
    field_.name = ValidUtf8(config.name);
    field_.path = config.attribute ? absl::StrCat(config.Path(), "@", *config.attribute) : config.Path();
    field_.window = {config.window_offset, config.window_length};
    field_.unpack = config.unpack;
  }

  absl::StatusOr<Field> Build() && {
    field_.columns.reserve(objects_.size());
    for (const Object& object : objects_) {
      SF_ASSIGN_OR_RETURN(field_.columns.emplace_back(), Find(object));
    }
    SF_RETURN_IF_ERROR(ApplyRule());
    const FieldSites sites{context_, objects_, path_, config_.attribute.has_value()};
    SF_ASSIGN_OR_RETURN(const bool is_cut, CutColumns(context_, config_, sites, field_));
    if (is_cut) config_.axis = 0;
    if (const std::optional<size_t> model = FindModel()) {
      SF_RETURN_IF_ERROR(DescribeFrom(*model));
      for (size_t i = 0; i < objects_.size(); ++i) SF_RETURN_IF_ERROR(Merge(i, *model));
      const Column& column = field_.columns[*model];
      const std::optional<Site> stored = is_cut ? sites.At(*model) : std::nullopt;
      field_.attributes =
          ReadAttributes(stored ? stored->node : Node{column.file, nullptr, column.array}, "", context_.attribute_room);
      for (const Note& note : column.member->notes) {
        field_.attributes.push_back({.name = note.name, .strings = {note.text}});
      }
    }
    SF_RETURN_IF_ERROR(CountSamples());
    SF_RETURN_IF_ERROR(MeasureVariableValues(set_.store(), field_));
    ReadScalings(context_, sites, field_);
    return std::move(field_);
  }

 private:
  bool samples_are_objects() const { return layout_ == LayoutKind::kObjects || layout_ == LayoutKind::kRecords; }

  // Where a file has nothing of the field's name: the one array that is all of it, or a column of missing values.
  std::optional<Node> FindStandIn(const Object& object) {
    const auto has_it = [this](const Object& each) {
      return set_.Find(each.node, path_).value_or(std::nullopt).has_value();
    };
    if (object.node.group == nullptr || has_it(object)) return std::nullopt;
    if (!is_in_some_file_) is_in_some_file_ = std::any_of(objects_.begin(), objects_.end(), has_it);
    if (*is_in_some_file_) return object.file->AbsentColumn();
    return config_.path ? std::nullopt : object.file->SoleColumn();
  }

  // Has the columns' format check what is declared, and settle what their files leave open.
  absl::Status ApplyRule() {
    std::vector<Column> columns = field_.columns;
    std::erase_if(columns, [](const Column& column) { return column.member == nullptr; });
    if (columns.empty()) return absl::OkStatus();
    const Format& format = columns[0].file->format();
    for (const Column& other : columns) {
      if (other.file->format().traits().choose_rule == format.traits().choose_rule) continue;
      return FailedPrecondition(Describe(columns[0]), " is in the format '", format.name(), "' but ", Describe(other),
                                " is in '", other.file->format().name(), "'; serve them as separate datasets");
    }
    FieldRequest request{config_.name, std::nullopt, config_.default_value};
    if (config_.options.dtype) request.dtype = config_.options.dtype->dtype;
    SF_ASSIGN_OR_RETURN(std::optional<ValueRule> chosen, format.traits().choose_rule(request, columns));
    if (!chosen) return absl::OkStatus();
    chosen->id = StableHash()
                     .AddText(ToWire(chosen->type))
                     .AddText(chosen->fallback ? absl::StrCat("+", *chosen->fallback, chosen->null_item) : "")
                     .value();
    const ValueRule* rule = set_.Keep(*std::move(chosen));
    for (Column& column : field_.columns) {
      if (column.member != nullptr) {
        column = {column.file, column.array, rule->type.members.data(), column.others, rule};
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Column> Find(const Object& object) {
    const bool is_empty_file = object.path.empty() && object.node.children().empty();
    if (is_empty_file && !samples_are_objects()) return Column();
    if (!config_.attribute) {
      const Role role = context_.dataset.conventions ? RoleAt(set_, object.node, path_) : Role();
      context_.has_met_stand_in |= role.kind == Role::Kind::kEmpty || role.instead;
      if (role.kind == Role::Kind::kEmpty) return Column();
      if (!role.refusal.empty()) {
        return FailedPrecondition(Place(*object.file, JoinPath(object.path, path_)), ": ", role.refusal,
                                  ", or for its stored numbers set conventions = false");
      }
      std::optional<Node> stand_in = object.file->format().traits().is_table ? FindStandIn(object) : std::nullopt;
      if (role.instead) stand_in = role.instead->node;
      absl::StatusOr<Column> column =
          stand_in ? ColumnOf(set_, {*stand_in, ""}) : FindColumn(set_, object.node, object.path, path_);
      return column.ok() || !stand_in ? column : About(Printable(object.file->name()), column.status());
    }

    const std::string owner = JoinPath(object.path, path_);
    const absl::StatusOr<std::optional<Found>> found = set_.Find(object.node, path_);
    if (!found.ok()) return About(Place(*object.file, owner), found.status());
    if (!*found || !(*found)->rest.empty()) {
      return NotFound(Place(*object.file, owner), ": it does not exist; correct 'path'");
    }
    if (const std::optional<Node> attribute = (*found)->node.Attribute(*config_.attribute)) {
      absl::StatusOr<Column> column = ColumnOf(set_, {*attribute, ""});
      if (column.ok()) return column;
      return About(Place(*object.file, absl::StrCat(owner, "@", *config_.attribute)), column.status());
    }
    std::vector<std::string> names;
    for (const Entry& entry : (*found)->node.attributes()) names.push_back(entry.name);
    return NotFound(Place(*object.file, owner), ": it has no attribute ", Quoted(*config_.attribute), "; choose from ",
                    QuotedList(names), ", or leave the object out");
  }

  static std::optional<size_t> Resolve(int64_t dimension, size_t rank) {
    const auto place = static_cast<size_t>(dimension < 0 ? static_cast<int64_t>(rank) + dimension : dimension);
    return place < rank ? std::optional(place) : std::nullopt;
  }

  // An array with no rows has no say in the type or shape: writers often give it any.
  bool HasNoRows(const Column& column) const {
    if (column.member == nullptr) return true;
    const Shape& shape = column.shape();
    const std::optional<size_t> axis = Resolve(config_.axis, shape.size());
    return shape == Shape{0} || (axis && shape[*axis] == 0);
  }

  // The column that the others must agree with.
  std::optional<size_t> FindModel() const {
    std::optional<size_t> empty;
    for (size_t i = 0; i < field_.columns.size(); ++i) {
      if (!HasNoRows(field_.columns[i])) return i;
      if (!empty && field_.columns[i].member != nullptr) empty = i;
    }
    return empty;
  }

  absl::Status DescribeFrom(size_t model) {
    const Column& column = field_.columns[model];
    const Shape& shape = column.shape();
    const auto no_such_dimension = [&](absl::string_view key, int64_t dimension) {
      return InvalidArgument(Describe(column), ": its shape ", FormatShape(shape), " has no dimension ", dimension,
                             "; correct '", key, "', which counts from 0");
    };
    field_.is_scalar = shape.empty();
    const std::optional<size_t> axis = field_.is_scalar && config_.axis == 0 ? 0 : Resolve(config_.axis, shape.size());
    if (!axis) return no_such_dimension("axis", config_.axis);
    field_.axis = *axis;
    field_.take = config_.offsets || config_.lengths ? Field::Take::kSlices : Field::Take::kRows;
    if (field_.take == Field::Take::kSlices && field_.is_scalar) return no_such_dimension("path", 0);
    if (samples_are_objects() || config_.per_object || config_.attribute || field_.is_scalar) {
      field_.take = Field::Take::kWhole;
    }
    field_.dtype = column.member->dtype;
    field_.is_list = column.member->is_list();
    field_.is_variable_row = column.member->has_variable_rows();
    field_.item_shape = column.member->item_shape;
    field_.member_shape = column.member->shape;
    field_.rows = {kSaturated, 0, layout_ == LayoutKind::kRecords};
    for (const uint64_t size : Projection(field_.axis).RowShape(shape)) {
      field_.row_shape.push_back(Dimension::Fixed(size));
    }
    for (const int64_t dimension : config_.ragged) {
      const std::optional<size_t> d = Resolve(dimension, shape.size());
      if (!d) return no_such_dimension("ragged", dimension);
      if (*d == field_.axis && field_.take == Field::Take::kRows) {
        return InvalidArgument("the field ", Quoted(field_.name), " has its rows along dimension ", *d,
                               ", so that one can't be ragged; correct 'ragged', which counts the stored dimensions");
      }
      (*d == field_.axis ? field_.rows : field_.row_shape[*d - (*d > field_.axis ? 1 : 0)]).ragged = true;
    }
    return absl::OkStatus();
  }

  absl::Status Merge(size_t number, size_t model_number) {
    Column& column = field_.columns[number];
    const Column& model = field_.columns[model_number];
    if (HasNoRows(column)) {
      if (field_.is_scalar && column.member != nullptr) return ShapeDiffers(column, model, std::nullopt);
      if (number != model_number) column = Column();
      field_.rows.least = 0;
      return absl::OkStatus();
    }
    const Member& member = *column.member;
    if (member.dtype != field_.dtype || member.has_variable_rows() != field_.is_variable_row) {
      return FailedPrecondition(Describe(column), " is ", TypeName(member), " but ", Describe(model), " is ",
                                TypeName(*model.member),
                                "; serve them as separate datasets, or leave the field out with --fields");
    }
    const Shape& shape = column.shape();
    if (shape.size() != model.shape().size() || member.shape != field_.member_shape) {
      return ShapeDiffers(column, model, std::nullopt);
    }
    for (size_t d = 0; d < shape.size(); ++d) {
      Dimension& dimension = d == field_.axis ? field_.rows : field_.row_shape[d - (d > field_.axis ? 1 : 0)];
      if (d != field_.axis && !dimension.ragged && shape[d] != dimension.most) return ShapeDiffers(column, model, d);
      dimension.least = std::min(dimension.least, shape[d]);
      dimension.most = std::max(dimension.most, shape[d]);
    }
    field_.elements_are_values &= member.kind == ValueKind::kNumber && !member.big_endian &&
                                  SaturatingProduct(member.shape, member.size) == column.type().element_size;
    field_.largest_element = std::max(field_.largest_element, column.type().element_size);
    // UTF-8 is never longer than UTF-32.
    if (IsBlob(member.dtype) && !member.is_variable()) {
      field_.value_length.most = std::max(field_.value_length.most, member.size);
      field_.mean_length = field_.value_length.most;
    }
    field_.values_are_cached |= member.is_variable() && column.type().holds_views &&
                                column.file->UnitsOf(column, Projection()).access == Access::kCached;
    return absl::OkStatus();
  }

  static absl::Status ShapeDiffers(const Column& column, const Column& model, std::optional<size_t> dimension) {
    return FailedPrecondition(Describe(column), " has shape ", FormatShape(FullShape(column)), " but ", Describe(model),
                              " has ", FormatShape(FullShape(model)), "; ",
                              dimension ? absl::StrCat("declare ragged = [", *dimension, "] for the field, ")
                                        : "serve them as separate datasets, ",
                              "or leave the field out with --fields");
  }

  absl::Status CountSamples() {
    if (field_.take == Field::Take::kWhole) {
      if (field_.is_scalar) field_.rows = Dimension::Fixed(1);
      field_.rows.ragged |= field_.rows.least != field_.rows.most;
      return absl::OkStatus();
    }
    if (field_.take == Field::Take::kSlices) return ReadSlices(set_, config_, objects_, field_);
    field_.starts = {0};
    for (size_t i = 0; i < objects_.size(); ++i) {
      field_.starts.push_back(SaturatingAdd(field_.starts.back(), field_.RowCount(i)));
    }
    return absl::OkStatus();
  }

  FieldContext& context_;
  FileSet& set_;
  FieldConfig config_;
  const LayoutKind layout_;
  const std::vector<Object>& objects_;
  const std::string path_;
  Field field_;
  std::optional<bool> is_in_some_file_;
};

absl::StatusOr<Field> BuildSparseField(FieldContext& context, const FieldConfig& config,
                                       const std::vector<Object>& objects) {
  const auto build_part = [&](absl::string_view name) {
    const FieldConfig part{.name = config.name,
                           .path = JoinPath(config.Path(), name),
                           .unpack = config.unpack,
                           .offsets = JoinPath(config.Path(), "indptr")};
    return FieldBuilder(context, part, LayoutKind::kOffsets, objects).Build();
  };
  SF_ASSIGN_OR_RETURN(Field field, build_part("data"));
  SF_ASSIGN_OR_RETURN(Field indices, build_part("indices"));
  SF_RETURN_IF_ERROR(CompleteSparseField(context.set, config, objects, std::move(indices), field));
  return field;
}

absl::StatusOr<Field> BuildStoredField(FieldContext& context, const FieldConfig& config,
                                       const std::vector<Object>& objects) {
  const LayoutKind layout = *context.dataset.layout;
  const bool may_be_sparse = (layout == LayoutKind::kRows || layout == LayoutKind::kOffsets) && !config.attribute;
  const bool is_sparse = may_be_sparse && !objects.empty() && !objects[0].file->format().traits().is_table &&
                         IsSparseMatrix(context.set, objects[0].node, config.Path());
  SF_ASSIGN_OR_RETURN(Field field, is_sparse ? BuildSparseField(context, config, objects)
                                             : FieldBuilder(context, config, layout, objects).Build());
  const FieldSites sites{context, objects, layout == LayoutKind::kRecords ? "." : config.Path(),
                         config.attribute.has_value()};
  SF_RETURN_IF_ERROR(CheckMeanings(context, config, sites, field));
  return field;
}

absl::StatusOr<Field> BuildStack(FieldContext& context, const FieldConfig& config, const std::vector<Object>& objects) {
  const uint64_t room = std::exchange(context.attribute_room, 0);  // The parts' attributes are not shown.
  std::vector<Field> parts;
  for (const std::string& path : config.stack) {
    FieldConfig part = config;
    part.path = path;
    SF_ASSIGN_OR_RETURN(parts.emplace_back(), BuildStoredField(context, part, objects));
  }
  context.attribute_room = room;
  absl::StatusOr<Field> field = StackFields(context, config, parts);
  if (field.ok()) return field;
  return About("field " + Quoted(config.name), field.status());
}

absl::Status SetChannelAxis(const FieldConfig& config, Field& field) {
  const Shape shape = field.PlainRowShape();
  if (!config.channel_axis) {
    if (shape.size() == 1 || !field.channel_names.empty()) field.channel_axis = 0;
    return absl::OkStatus();
  }
  const int64_t axis = *config.channel_axis + (*config.channel_axis < 0 ? std::ssize(shape) : 0);
  if (axis < 0 || axis >= std::ssize(shape)) {
    return InvalidArgument("a row of the field ", Quoted(field.name), " has the shape ", FormatShape(shape),
                           "; correct 'channel_axis', which counts those dimensions from 0");
  }
  field.channel_axis = axis;
  if (axis != 0) field.channel_names.clear();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Field> BuildField(FieldContext& context, const FieldConfig& config, const std::vector<Object>& objects) {
  SF_ASSIGN_OR_RETURN(Field field, (config.stack.empty() ? BuildStoredField : BuildStack)(context, config, objects));
  SF_RETURN_IF_ERROR(SetChannelAxis(config, field));
  return field;
}

}  // namespace shardfeed::server
