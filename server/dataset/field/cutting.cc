#include "server/dataset/field/cutting.h"

#include "common/status.h"
#include "common/text.h"
#include "server/dataset/derived/coordinates.h"
#include "server/dataset/derived/cut.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<uint64_t> CountTrajectories(FileSet& set, std::span<const FieldConfig> fields, const Object& object) {
  if (object.path.empty() && object.node.children().empty()) return 0;
  for (const FieldConfig& field : fields) {
    if (field.per_object || field.attribute) continue;
    const std::string path = field.stack.empty() ? field.Path() : field.stack[0];
    const std::optional<Node> sole = field.path ? std::nullopt : object.file->SoleColumn();
    SF_ASSIGN_OR_RETURN(const Column column,
                        sole ? ColumnOf(set, {*sole, ""}) : FindColumn(set, object.node, object.path, path));
    if (column.shape().size() < 2) continue;
    constexpr uint64_t kMost = 1 << 22;
    if (column.shape()[0] <= kMost) return column.shape()[0];
    return ResourceExhausted(Describe(column), ": it has over ", FormatCount(kMost),
                             " trajectories; serve them as rows, and slice those");
  }
  return FailedPrecondition(Place(*object.file, object.path),
                            ": no field has a second dimension there; remove the window's 'axis'");
}

class Cutter {
 public:
  Cutter(FieldContext& context, const FieldConfig& config, const FieldSites& sites, Field& field)
      : context_(context), config_(config), sites_(sites), field_(field) {}

  absl::StatusOr<bool> Run() {
    bool changes_any = false;
    for (size_t i = 0; i < field_.columns.size(); ++i) {
      Column& column = field_.columns[i];
      const auto rank = static_cast<int64_t>(column.member == nullptr ? 0 : column.shape().size());
      if (config_.axis >= rank || config_.axis < -rank || column.shape() == Shape{0}) continue;
      Cut cut{static_cast<size_t>((config_.axis + rank) % rank), std::vector<Pick>(rank)};
      if (context_.dataset.has_trajectories && (rank > 1 || config_.per_object)) {
        SF_RETURN_IF_ERROR(TakeTrajectory(i, cut));
      }
      SF_ASSIGN_OR_RETURN(const bool selects, Select(i, cut));
      if (!selects && !cut.drops_first) continue;
      SF_ASSIGN_OR_RETURN(column, CutOf(context_.set, column, field_.path, cut));
      changes_any = true;
    }
    return changes_any;
  }

 private:
  absl::Status TakeTrajectory(size_t i, Cut& cut) const {
    const Column& column = field_.columns[i];
    const uint64_t own = sites_.objects[i].trajectory;
    const bool is_last = i + 1 == sites_.objects.size() || sites_.objects[i + 1].trajectory == 0;
    if (own >= column.shape()[0] || (is_last && own + 1 < column.shape()[0])) {
      return FailedPrecondition(Describe(column), ": the first dimension of its shape ", FormatShape(column.shape()),
                                " does not count the trajectories; leave the field out");
    }
    cut.picks[0] = {static_cast<int64_t>(own), static_cast<int64_t>(own + 1)};
    cut.axis = column.shape().size() > 1 ? 1 : 0;
    cut.drops_first = true;
    return absl::OkStatus();
  }

  // Returns whether the array has any of the dimensions.
  absl::StatusOr<bool> Select(size_t i, Cut& cut) {
    if (context_.dataset.select.empty()) return false;
    const Column& column = field_.columns[i];
    const std::optional<Site> site = sites_.At(i);
    const Dimensions dimensions = site ? Conventions().DimensionsOf(*site) : Dimensions();
    const std::vector<std::string>& names = dimensions.names;
    context_.dimensions.insert(names.begin(), names.end());
    std::set<std::string> selected;
    for (size_t d = 0; d < names.size(); ++d) {
      const auto choice = context_.dataset.select.find(names[d]);
      if (choice == context_.dataset.select.end()) continue;
      selected.insert(names[d]);
      const auto refuse = [&](absl::string_view cause) {
        return FailedPrecondition(Describe(column), ": its dimension ", Quoted(names[d]), cause);
      };
      if (!dimensions.coordinates[d]) return refuse(" has no coordinates; remove it from 'select', and use --slice");
      if (d == 0 && cut.drops_first) {
        return refuse(" counts the trajectories; remove it from 'select', and use a subset");
      }
      SF_ASSIGN_OR_RETURN(cut.picks[d], SelectedOf(context_, *dimensions.coordinates[d]));
      const Runs runs = cut.picks[d].Resolve(column.shape()[d]);
      const bool is_whole = config_.per_object || context_.dataset.layout == LayoutKind::kObjects;
      if (d == cut.axis && runs.size() > 1 && !is_whole) {
        return refuse(
            " counts its rows, and those selected are not consecutive; give 'from' and 'to', or use a subset's "
            "'period'");
      }
      if (d != cut.axis && runs.empty()) return refuse(" has no coordinate that 'select' takes; widen that");
      const size_t first_of_row = cut.drops_first ? 2 : cut.axis == 0 ? 1 : 0;
      if (d == first_of_row && cut.picks[d].Count(column.shape()[d]) == choice->second.values.size()) {
        field_.channel_names.clear();
        for (const auto& value : choice->second.values) field_.channel_names.push_back(ToString(value));
      }
    }
    if (!first_) first_ = {column, selected};
    if (first_->second == selected) return !selected.empty();
    return FailedPrecondition(Describe(column), " and ", Describe(first_->first),
                              " do not both have the dimensions in 'select'; serve them as separate datasets");
  }

  FieldContext& context_;
  const FieldConfig& config_;
  const FieldSites& sites_;
  Field& field_;
  std::optional<std::pair<Column, std::set<std::string>>> first_;
};

}  // namespace

absl::StatusOr<std::vector<Object>> SplitTrajectories(FileSet& set, std::span<const FieldConfig> fields,
                                                      const std::vector<Object>& objects) {
  std::vector<Object> trajectories;
  for (const Object& object : objects) {
    SF_ASSIGN_OR_RETURN(const uint64_t count, CountTrajectories(set, fields, object));
    for (uint64_t i = 0; i < count; ++i) {
      trajectories.push_back({object.file, JoinPath(object.path, absl::StrCat(i)), object.node, i});
    }
  }
  return trajectories;
}

absl::StatusOr<bool> CutColumns(FieldContext& context, const FieldConfig& config, const FieldSites& sites,
                                Field& field) {
  if (config.attribute || (context.dataset.select.empty() && !context.dataset.has_trajectories)) return false;
  return Cutter(context, config, sites, field).Run();
}

absl::StatusOr<Pick> SelectedOf(FieldContext& context, const Site& coordinates) {
  const auto choice = context.dataset.select.find(coordinates.name);
  if (choice == context.dataset.select.end()) return Pick();
  if (!context.picks.contains(coordinates.node.array)) {
    SF_ASSIGN_OR_RETURN(Pick pick, PickCoordinates(coordinates, choice->second));
    context.picks[coordinates.node.array] = std::move(pick);
  }
  return context.picks[coordinates.node.array];
}

absl::Status CheckSelectionWasUsed(const FieldContext& context) {
  for (const auto& [name, ignored] : context.dataset.select) {
    if (context.dimensions.contains(name)) continue;
    return NotFound("'select' has ", Quoted(name), ", but no field has such a dimension; ",
                    context.dimensions.empty() ? "their files name none, so use --slice"
                                               : "choose from " + QuotedList(std::vector(context.dimensions.begin(),
                                                                                         context.dimensions.end())));
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
