#include "server/dataset/field/default_fields.h"

#include <set>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "server/convention/layout_guess.h"
#include "server/convention/records.h"
#include "server/convention/single_cell.h"
#include "server/convention/table_columns.h"
#include "server/format/objects.h"

namespace shardfeed::server {
namespace {

absl::Status NoObviousLayout(FileSet& set, const Shard& file) {
  if (file.format().traits().is_table) {
    return FailedPrecondition(Printable(file.name()), ": it has no row with a value; name files that have some");
  }
  const Shard* const files[] = {&file};
  std::vector<std::string> choices;
  for (const LayoutGuess& guess : GuessLayouts(set, files)) choices.push_back(guess.summary);
  if (choices.empty()) {
    return FailedPrecondition(Printable(file.name()),
                              ": it has no array that can be served; `shardfeed-server inspect` lists what it holds");
  }
  return FailedPrecondition(
      Printable(file.name()), ": there is no obvious way to read it: it could give ", absl::StrJoin(choices, ", or "),
      "; choose arrays with --fields, or have `shardfeed-server ", "inspect` write a configuration");
}

// The top-level arrays of all files, so that one which some lack is an error and not left out. Scalars are not rows.
std::vector<std::string> TopLevelArrays(FileSet& set, std::span<const Shard* const> files, bool conventions) {
  std::vector<std::string> paths;
  std::set<std::string> seen;
  for (const Shard* file : files) {
    for (const ArrayPath& array : ListArrays(set, Node::Root(*file), false)) {
      const bool is_scalar = array.node && array.node->array->shape.empty() && !array.node->type().members.empty();
      if (is_scalar || seen.contains(array.path) ||
          (conventions && !RoleAt(set, Node::Root(*file), array.path).is_field())) {
        continue;
      }
      seen.insert(array.path);
      paths.push_back(array.path);
    }
  }
  return paths;
}

absl::Status CompleteFields(FileSet& set, std::span<const Shard* const> files, DatasetConfig& config) {
  const Shard* const typical[] = {&TypicalFile(files)};
  std::vector<std::string> paths;
  if (config.layout == LayoutKind::kRecords) {
    paths = RecordFields(files);
  } else if (typical[0]->format().traits().is_table && !config.objects) {
    paths = TableColumns(files);
  } else if (!config.objects && config.layout != LayoutKind::kObjects) {
    paths = TopLevelArrays(set, files, config.conventions);
  } else {
    SF_ASSIGN_OR_RETURN(const std::vector<Object> objects, MatchObjects(set, typical, config.objects.value_or("")));
    if (!objects.empty() && objects[0].node.group == nullptr) {
      const std::vector<Member>& members = objects[0].node.type().members;
      if (members.empty() || members[0].name.empty()) config.fields.push_back({.name = "data", .path = "."});
      for (size_t i = 0; i < members.size() && !members[0].name.empty(); ++i) paths.push_back(members[i].name);
    } else if (!objects.empty()) {
      for (const ArrayPath& array : ListArrays(set, objects[0].node, true)) {
        const Role role = config.conventions ? RoleAt(set, objects[0].node, array.path) : Role();
        if (role.is_field() || role.kind == Role::Kind::kEmpty) paths.push_back(array.path);
      }
    }
  }
  for (const std::string& path : paths) config.fields.push_back({.name = path});
  return config.fields.empty() ? NoObviousLayout(set, *typical[0]) : absl::OkStatus();
}

// So that a variable which some files lack is an error, and not left out.
void AddFieldsOfOtherFiles(FileSet& set, std::span<const Shard* const> files, bool are_at_root,
                           std::vector<FieldConfig>& fields) {
  std::set<absl::string_view> seen;
  for (const Shard* file : files) {
    const size_t before = seen.size();
    for (const Entry& child : Node::Root(*file).children()) seen.insert(child.name);
    if (are_at_root && seen.size() == before) continue;
    const std::vector<LayoutGuess> guesses = Conventions().GuessLayouts(set, Node::Root(*file));
    for (const FieldConfig& field : guesses.size() == 1 ? guesses[0].config.fields : std::vector<FieldConfig>()) {
      if (std::ranges::count(fields, field.name, &FieldConfig::name) == 0) fields.push_back(field);
    }
  }
}

// Variables that lack the dimension of the steps have a value for each trajectory, and its coordinates are a field too.
void ArrangeAlongSteps(FileSet& set, Node root, std::vector<FieldConfig>& fields) {
  std::vector<Dimensions> all;
  for (const FieldConfig& field : fields) {
    const std::optional<Site> site = Site::Of(set, root, field.Path());
    all.push_back(site ? Conventions().DimensionsOf(*site) : Dimensions());
  }
  const Dimensions& most = *std::ranges::max_element(all, {}, [](const Dimensions& each) { return each.names.size(); });
  if (most.names.size() < 2) return;
  for (size_t i = 0; i < all.size(); ++i) fields[i].per_object = std::ranges::count(all[i].names, most.names[1]) == 0;
  if (most.coordinates[1]) fields.push_back({.name = most.names[1]});
}

// Takes the one way in which the files' writer meant them to be read, if it has told. Several ways are an error.
absl::Status TakeMeant(FileSet& set, std::span<const Shard* const> files, DatasetConfig& config) {
  std::vector<LayoutGuess> guesses = GuessByConvention(set, files);
  std::erase_if(guesses,
                [&](const LayoutGuess& guess) { return config.layout && guess.config.layout != LayoutKind::kRows; });
  if (guesses.size() > 1) return NoObviousLayout(set, TypicalFile(files));
  if (guesses.empty()) return absl::OkStatus();
  config.layout = config.layout.value_or(*guesses[0].config.layout);
  config.fields = std::move(guesses[0].config.fields);
  AddFieldsOfOtherFiles(set, files, guesses[0].is_of_root, config.fields);
  if (config.has_trajectories) ArrangeAlongSteps(set, Node::Root(TypicalFile(files)), config.fields);
  return absl::OkStatus();
}

absl::Status Complete(FileSet& set, std::span<const Shard* const> files, DatasetConfig& config) {
  const Shard& typical = TypicalFile(files);
  const Node root = Node::Root(typical);
  config.layout = config.ImpliedLayout();
  if (!config.layout && typical.format().traits().is_table) config.layout = LayoutKind::kRows;
  if (!config.layout && HoldsRecords(typical)) {
    // Fields that name arrays of their own, such as "0" and "1", are rows all the same.
    const bool names_an_array =
        !config.fields.empty() && set.Find(root, config.fields[0].Path()).value_or(std::nullopt);
    if (!names_an_array) config.layout = LayoutKind::kRecords;
  }
  if (config.fields.empty() && !config.objects && (!config.layout || config.layout == LayoutKind::kOffsets)) {
    if (std::optional<LayoutGuess> cells = GuessSingleCells(set, root)) {
      config.layout = cells->config.layout;
      config.fields = std::move(cells->config.fields);
    } else if (config.layout) {
      return InvalidArgument(
          "the layout 'offsets' needs fields; give one 'offsets' or 'lengths', or name a sparse matrix");
    }
  }
  const bool has_rows = !config.layout || config.layout == LayoutKind::kRows || config.layout == LayoutKind::kWindows;
  if (config.fields.empty() && !config.objects && has_rows && !typical.format().traits().is_table) {
    if (config.conventions) SF_RETURN_IF_ERROR(TakeMeant(set, files, config));
    if (!config.layout && root.children().size() >= kManyArrays) return NoObviousLayout(set, typical);
  }
  if (!config.layout) config.layout = LayoutKind::kRows;
  return config.fields.empty() ? CompleteFields(set, files, config) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> CompleteConfig(FileSet& set, std::span<const Shard* const> files, DatasetConfig& config) {
  if (!config.fields.empty() || !config.conventions || TypicalFile(files).format().traits().is_table) {
    SF_RETURN_IF_ERROR(Complete(set, files, config));
    return false;
  }
  DatasetConfig plain = config;
  plain.conventions = false;
  const absl::Status status = Complete(set, files, config);
  const bool differs = Complete(set, files, plain).ok() && plain.fields != config.fields;
  if (status.ok()) return differs;
  return differs ? FailedPrecondition(status.message(), ", or for its top-level arrays set conventions = false")
                 : status;
}

}  // namespace shardfeed::server
