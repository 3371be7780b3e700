#include "server/catalog/readings.h"

#include <algorithm>
#include <deque>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/catalog/column.h"
#include "server/catalog/objects.h"
#include "server/catalog/records.h"
#include "server/catalog/sparse.h"

namespace shardfeed::server {
namespace {

// With this many arrays in a group, they are likelier to be samples than fields.
constexpr size_t kManyArrays = 64;
constexpr size_t kMostGroupsSearched = 256;
constexpr size_t kMostReadings = 4;

struct Scored {
  Reading reading;
  uint64_t bytes = 0;
};

// An array or member that can be read.
struct Candidate {
  std::string path;
  Shape shape;
  uint64_t bytes;
};

std::vector<Candidate> Candidates(FileSet& set, Node group, bool recurse) {
  std::vector<Candidate> candidates;
  for (const ArrayPath& array : ListArrays(set, group, recurse)) {
    const absl::StatusOr<Column> column = FindColumn(set, group, "", array.path);
    if (!column.ok()) continue;
    const Shape& shape = column->array.shape();
    const uint64_t bytes = SaturatingProduct(shape, SaturatingProduct(column->member->shape, column->member->size));
    // netCDF keeps a dimension that has no values as an array of zeros.
    const std::string name = TextAttribute(*array.node, "NAME", set.store().helpers());
    if (!absl::StartsWith(name, "This is a netCDF dimension but not")) candidates.push_back({array.path, shape, bytes});
  }
  return candidates;
}

// The arrays that have one length, for the length that takes in the most bytes.
std::vector<Candidate> Aligned(std::vector<Candidate> arrays) {
  std::erase_if(arrays, [](const Candidate& array) { return array.shape.empty(); });
  std::map<uint64_t, uint64_t> bytes;
  for (const Candidate& array : arrays) bytes[array.shape[0]] = SaturatingAdd(bytes[array.shape[0]], array.bytes);
  const auto best = std::max_element(bytes.begin(), bytes.end(), [](auto a, auto b) { return a.second < b.second; });
  std::erase_if(arrays, [&](const Candidate& array) { return array.shape[0] != best->first; });
  return arrays;
}

Scored WithFields(LayoutKind layout, absl::string_view prefix, const std::vector<Candidate>& arrays) {
  Scored scored{{"", {.layout = layout}}};
  std::vector<std::string> names;
  for (const Candidate& array : arrays) {
    scored.reading.config.fields.push_back({.name = array.path, .path = JoinPath(prefix, array.path)});
    scored.bytes = SaturatingAdd(scored.bytes, array.bytes);
    if (names.size() < 4) names.push_back(JoinPath(prefix, array.path));
  }
  scored.reading.summary =
      absl::StrCat(LayoutName(layout), " of ", QuotedList(names), names.size() < arrays.size() ? " and more" : "");
  return scored;
}

std::optional<Node> GroupAt(FileSet& set, Node from, absl::string_view path) {
  const std::optional<Found> found = set.Find(from, path).value_or(std::nullopt);
  return found && found->node.group != nullptr ? std::optional(found->node) : std::nullopt;
}

// AnnData's X with the annotations of its rows, or a 10x matrix with its barcodes.
std::optional<Reading> SingleCellReading(FileSet& set, Node root) {
  Reading reading{"", {.layout = LayoutKind::kOffsets}};
  std::vector<FieldConfig>& fields = reading.config.fields;
  const std::optional<Found> annotations = set.Find(root, "obs").value_or(std::nullopt);
  if (annotations && set.Find(root, "var").value_or(std::nullopt) && set.Find(root, "X").value_or(std::nullopt)) {
    reading.summary = "AnnData's rows of 'X', with their annotations";
    if (!IsSparseMatrix(set, root, "X")) reading.config.layout = LayoutKind::kRows;
    fields.push_back({.name = "X"});
    for (const Candidate& array : Candidates(set, root, true)) {
      const bool is_category_list =
          absl::EndsWith(array.path, "/categories") || absl::StrContains(array.path, "/__categories/");
      if (absl::StartsWith(array.path, "obs/") && !is_category_list && !array.shape.empty())
        fields.push_back({.name = array.path});
    }
    return reading;
  }
  if (root.children().size() != 1) return std::nullopt;
  const std::string& matrix = root.children()[0].name;
  if (!IsSparseMatrix(set, root, matrix) || !set.Find(root, matrix + "/barcodes").value_or(std::nullopt))
    return std::nullopt;
  reading.summary = "a 10x matrix's cells as dense rows, with their barcodes";
  fields = {{.name = "X", .path = matrix}, {.name = "barcodes", .path = matrix + "/barcodes"}};
  return reading;
}

// "demo_*" for demo_0, demo_1 and so on, if most of a group's children are named so; or "*" for many of any name.
std::optional<std::string> FamilyPattern(Node group) {
  std::map<std::string, size_t> stems;
  for (const Entry& child : group.children()) {
    const auto digit = std::find_if(child.name.begin(), child.name.end(), absl::ascii_isdigit);
    if (digit != child.name.end()) ++stems[std::string(child.name.begin(), digit)];
  }
  const auto best = std::max_element(stems.begin(), stems.end(), [](auto a, auto b) { return a.second < b.second; });
  const size_t children = group.children().size();
  if (best != stems.end() && best->second >= 2 && 2 * best->second > children && !HasWildcard(best->first)) {
    return absl::StrCat(best->first, best->second == children || !best->first.empty() ? "*" : "[0-9]*");
  }
  const auto is_group = [](const Entry& child) { return child.kind == Entry::Kind::kGroup; };
  const bool alike_groups = children >= 2 && std::all_of(group.children().begin(), group.children().end(), is_group);
  return children >= kManyArrays || alike_groups ? std::optional<std::string>("*") : std::nullopt;
}

// Declares the dimensions that differ among some of the objects.
void DeclareRagged(FileSet& set, std::span<const Object> objects, DatasetConfig& config) {
  constexpr size_t kMostCompared = 1000;
  for (FieldConfig& field : config.fields) {
    std::optional<Shape> first;
    std::set<int64_t> differing;
    for (size_t i = 0; i < objects.size(); i += DivideRoundingUp(objects.size(), kMostCompared)) {
      const absl::StatusOr<Column> column = FindColumn(set, objects[i].node, "", field.Path());
      if (field.attribute || !column.ok()) continue;
      const Shape& shape = column->array.shape();
      if (!first) first = shape;
      for (size_t d = 1; d < std::min(shape.size(), first->size()); ++d) {
        if (shape[d] != (*first)[d]) differing.insert(static_cast<int64_t>(d));
      }
    }
    field.ragged.assign(differing.begin(), differing.end());
  }
}

// robomimic keeps the names of each split's episodes in an array under "mask".
void AddSplits(FileSet& set, Node root, DatasetConfig& config) {
  const std::optional<Node> masks = GroupAt(set, root, "mask");
  for (const Entry& mask : masks ? masks->children() : std::span<const Entry>()) {
    const absl::StatusOr<Column> list = FindColumn(set, *masks, "", mask.name);
    if (list.ok() && list->member->dtype == DType::kString) config.subsets[mask.name].list = "mask/" + mask.name;
  }
}

void AddFamilyReadings(FileSet& set, std::span<const IndexedFile* const> files, const std::string& pattern,
                       std::vector<Scored>& readings) {
  const absl::StatusOr<std::vector<Object>> objects = MatchObjects(set, files, pattern);
  if (!objects.ok() || objects->size() < 2) return;
  const Node first = objects->front().node;
  std::vector<Candidate> arrays;
  if (first.group != nullptr) {
    arrays = Candidates(set, first, true);
    std::erase_if(arrays,
                  [&](const Candidate& array) { return !FindColumn(set, objects->back().node, "", array.path).ok(); });
  } else if (const absl::StatusOr<Column> column = FindColumn(set, first, "", "."); column.ok()) {
    arrays = {{"data", column->array.shape(), SaturatingProduct(column->array.shape(), column->member->size)}};
  }
  if (arrays.empty()) return;

  const auto add = [&](Scored scored) {
    DatasetConfig& config = scored.reading.config;
    config.objects = pattern;
    if (first.group == nullptr) config.fields[0].path = ".";
    DeclareRagged(set, *objects, config);
    AddSplits(set, Node::Root(TypicalFile(files)), config);
    scored.reading.summary = absl::StrCat(
        config.layout == LayoutKind::kWindows ? "windows within each of " : "one sample for each of ", Quoted(pattern));
    // Ahead of the rows of the same arrays only if there are many.
    const uint64_t in_a_file = DivideRoundingUp(objects->size(), files.size());
    scored.bytes = SaturatingMultiply(scored.bytes, in_a_file);
    if (first.group == nullptr)
      scored.bytes = in_a_file >= kManyArrays ? SaturatingMultiply(scored.bytes, 2) : scored.bytes / 2;
    readings.push_back(std::move(scored));
  };
  // Episodes have several arrays of one length.
  const std::vector<Candidate> steps = Aligned(arrays);
  if (steps.size() >= 2 && steps.size() == arrays.size() && steps[0].shape[0] > 1 &&
      absl::StrContains(
          absl::StrJoin(steps, " ", [](std::string* out, const Candidate& array) { out->append(array.path); }),
          "action")) {
    Scored windows = WithFields(LayoutKind::kWindows, "", steps);
    windows.reading.config.window.length = 1;
    add(std::move(windows));
  }
  Scored whole = WithFields(LayoutKind::kObjects, "", arrays);
  for (const Entry& attribute : first.attributes()) {
    const std::optional<Node> last = objects->back().node.Attribute(attribute.name);
    const bool is_taken =
        std::any_of(arrays.begin(), arrays.end(), [&](const Candidate& array) { return array.path == attribute.name; });
    if (!is_taken && last && ColumnOf(set, {*last, ""}).ok()) {
      whole.reading.config.fields.push_back({.name = attribute.name, .attribute = attribute.name});
    }
  }
  add(std::move(whole));
}

absl::Status NoObviousReading(FileSet& set, const IndexedFile& file) {
  const IndexedFile* const files[] = {&file};
  std::vector<std::string> choices;
  for (const Reading& reading : SuggestReadings(set, files)) choices.push_back(reading.summary);
  if (choices.empty()) {
    return FailedPrecondition(Printable(file.source->name()),
                              ": it has no array that can be served; `shardfeed-server inspect` lists what it holds");
  }
  return FailedPrecondition(Printable(file.source->name()), ": there is no obvious way to read it: it could give ",
                            absl::StrJoin(choices, ", or "),
                            "; choose arrays with --fields, or have `shardfeed-server ",
                            "inspect` write a configuration");
}

// The top-level arrays of all files, so that one which some lack is an error and not left out. Scalars are not rows.
std::vector<std::string> TopLevelArrays(FileSet& set, std::span<const IndexedFile* const> files) {
  std::vector<std::string> paths;
  std::set<std::string> seen;
  for (const IndexedFile* file : files) {
    for (const ArrayPath& array : ListArrays(set, Node::Root(*file), false)) {
      const bool is_scalar = array.node && array.node->array->shape.empty() && !array.node->encoding().members.empty();
      if (!is_scalar && seen.insert(array.path).second) paths.push_back(array.path);
    }
  }
  return paths;
}

absl::Status CompleteFields(FileSet& set, std::span<const IndexedFile* const> files, DatasetConfig& config) {
  const IndexedFile* const typical[] = {&TypicalFile(files)};
  std::vector<std::string> paths;
  if (config.layout == LayoutKind::kRecords) {
    paths = RecordFields(files);
  } else if (!config.objects && config.layout != LayoutKind::kObjects) {
    paths = TopLevelArrays(set, files);
  } else {
    SF_ASSIGN_OR_RETURN(const std::vector<Object> objects, MatchObjects(set, typical, config.objects.value_or("")));
    if (!objects.empty() && objects[0].node.group == nullptr) {
      const std::vector<Member>& members = objects[0].node.encoding().members;
      if (members.empty() || members[0].name.empty()) config.fields.push_back({.name = "data", .path = "."});
      for (size_t i = 0; i < members.size() && !members[0].name.empty(); ++i) paths.push_back(members[i].name);
    } else if (!objects.empty()) {
      for (const ArrayPath& array : ListArrays(set, objects[0].node, true)) paths.push_back(array.path);
    }
  }
  for (const std::string& path : paths) config.fields.push_back({.name = path});
  return config.fields.empty() ? NoObviousReading(set, *typical[0]) : absl::OkStatus();
}

}  // namespace

const IndexedFile& TypicalFile(std::span<const IndexedFile* const> files) {
  const auto found = std::find_if(files.begin(), files.end(),
                                  [](const IndexedFile* file) { return !Node::Root(*file).children().empty(); });
  return **(found == files.end() ? files.begin() : found);
}

std::vector<Reading> SuggestReadings(FileSet& set, std::span<const IndexedFile* const> files) {
  const IndexedFile& file = TypicalFile(files);
  const std::vector<Object> roots = MatchObjects(set, files, "").value_or(std::vector<Object>());
  const Node root = Node::Root(file);
  std::vector<Scored> scored;
  if (HoldsRecords(file))
    scored.push_back({{"seqp's records, by INDEX", {.layout = LayoutKind::kRecords}}, kSaturated});
  if (std::optional<Reading> cells = SingleCellReading(set, root)) scored.push_back({*std::move(cells), kSaturated});

  std::deque<std::pair<Node, std::string>> groups = {{root, ""}};
  std::set<const Group*> seen = {root.group};
  for (; !groups.empty(); groups.pop_front()) {
    const auto& [group, path] = groups.front();
    const size_t before = scored.size();
    if (const std::optional<std::string> family = FamilyPattern(group))
      AddFamilyReadings(set, files, JoinPath(path, *family), scored);
    if (group.children().size() >= kManyArrays && scored.size() > before) continue;
    // ALOHA keeps `action` beside `observations/...`. Splits such as train/ and test/ must not be taken together.
    const std::vector<Candidate> own = Aligned(Candidates(set, group, false));
    if (!own.empty()) {
      std::vector<Candidate> below = Candidates(set, group, scored.size() == before);
      std::erase_if(below,
                    [&](const Candidate& array) { return array.shape.empty() || array.shape[0] != own[0].shape[0]; });
      scored.push_back(WithFields(LayoutKind::kRows, path, below));
      DeclareRagged(set, roots, scored.back().reading.config);
    }
    for (const Entry& child : group.children()) {
      const absl::StatusOr<Node> node = set.Follow(group, child);
      if (node.ok() && node->group != nullptr && seen.size() < kMostGroupsSearched && seen.insert(node->group).second) {
        groups.emplace_back(*node, JoinPath(path, child.name));
      }
    }
  }
  std::stable_sort(scored.begin(), scored.end(), [](const Scored& a, const Scored& b) { return a.bytes > b.bytes; });
  scored.resize(std::min(scored.size(), kMostReadings));
  if (const std::vector<Candidate> all = scored.empty() ? Candidates(set, root, true) : std::vector<Candidate>();
      !all.empty()) {
    scored.push_back(WithFields(LayoutKind::kObjects, "", all));
    scored.back().reading.summary = "one sample for each file";
  }
  std::vector<Reading> readings;
  for (Scored& each : scored) readings.push_back(std::move(each.reading));
  return readings;
}

absl::Status CompleteConfig(FileSet& set, std::span<const IndexedFile* const> files, DatasetConfig& config) {
  const IndexedFile& typical = TypicalFile(files);
  const Node root = Node::Root(typical);
  config.layout = config.ImpliedLayout();
  if (!config.layout && HoldsRecords(typical)) {
    // Fields that name arrays of their own, such as "0" and "1", are rows all the same.
    const bool names_an_array =
        !config.fields.empty() && set.Find(root, config.fields[0].Path()).value_or(std::nullopt);
    if (!names_an_array) config.layout = LayoutKind::kRecords;
  }
  if (config.fields.empty() && !config.objects && (!config.layout || config.layout == LayoutKind::kOffsets)) {
    if (std::optional<Reading> cells = SingleCellReading(set, root)) {
      config.layout = cells->config.layout;
      config.fields = std::move(cells->config.fields);
    } else if (config.layout) {
      return InvalidArgument(
          "the layout 'offsets' needs fields; give one 'offsets' or 'lengths', or name a sparse matrix");
    } else if (root.children().size() >= kManyArrays) {
      return NoObviousReading(set, typical);
    }
  }
  if (!config.layout) config.layout = LayoutKind::kRows;
  return config.fields.empty() ? CompleteFields(set, files, config) : absl::OkStatus();
}

}  // namespace shardfeed::server
