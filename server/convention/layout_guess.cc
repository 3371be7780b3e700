#include "server/convention/layout_guess.h"

#include <algorithm>
#include <deque>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/convention/records.h"
#include "server/convention/single_cell.h"
#include "server/convention/table_columns.h"
#include "server/format/column_reads.h"
#include "server/format/numbers.h"
#include "server/format/objects.h"

namespace shardfeed::server {
namespace {

constexpr size_t kMostGroupsSearched = 256;
constexpr size_t kMostGuesses = 4;

// The reading that takes in the most bytes is the likeliest.
struct Scored {
  LayoutGuess guess;
  uint64_t bytes = 0;
};

// An array or member that can be read.
struct Candidate {
  std::string path;
  Shape shape;
  uint64_t bytes = 0;
  bool is_integer = false;
  bool is_scale = false;  // The coordinates of a netCDF dimension.
  bool is_matlab = false;

  uint64_t Rows(int64_t axis) const { return shape.empty() ? 0 : axis < 0 ? shape.back() : shape.front(); }
};
using Candidates = std::vector<Candidate>;

uint64_t BytesOf(const Column& column) {
  return SaturatingProduct(column.shape(), SaturatingProduct(column.member->shape, column.member->size));
}

Candidates ListCandidates(FileSet& set, Node group, bool recurse) {
  Candidates candidates;
  for (const ArrayPath& array : ListArrays(set, group, recurse)) {
    const absl::StatusOr<Column> column = FindColumn(set, group, "", array.path);
    if (!column.ok() || RoleAt(set, group, array.path).kind != Role::Kind::kData) continue;
    candidates.push_back({array.path, column->shape(), BytesOf(*column), IsInteger(column->member->dtype),
                          TextAttribute(*array.node, "CLASS") == "DIMENSION_SCALE",
                          array.node->Attribute("MATLAB_class").has_value()});
  }
  return candidates;
}

// Those with that many rows. Of several dimensions with one size, which is theirs is not known.
Candidates WithRows(Candidates arrays, uint64_t rows, int64_t axis = 0) {
  std::erase_if(arrays, [&](const Candidate& array) { return array.shape.empty() || array.Rows(axis) != rows; });
  const auto scales =
      static_cast<size_t>(std::count_if(arrays.begin(), arrays.end(), std::mem_fn(&Candidate::is_scale)));
  if (scales > 1 && scales < arrays.size()) std::erase_if(arrays, std::mem_fn(&Candidate::is_scale));
  return arrays;
}

// The arrays that have one length, for the length that takes in the most bytes.
Candidates Aligned(const Candidates& arrays, int64_t axis = 0) {
  std::map<uint64_t, uint64_t> bytes;
  for (const Candidate& array : arrays) {
    if (!array.shape.empty()) bytes[array.Rows(axis)] = SaturatingAdd(bytes[array.Rows(axis)], array.bytes);
  }
  const auto best = std::max_element(bytes.begin(), bytes.end(), [](auto a, auto b) { return a.second < b.second; });
  return best == bytes.end() ? Candidates() : WithRows(arrays, best->first, axis);
}

Scored WithFields(LayoutKind layout, absl::string_view prefix, const Candidates& arrays, int64_t axis = 0) {
  Scored scored{{"", {.layout = layout}}};
  for (const Candidate& array : arrays) {
    scored.guess.config.fields.push_back({.name = array.path, .path = JoinPath(prefix, array.path), .axis = axis});
    scored.bytes = SaturatingAdd(scored.bytes, array.bytes);
  }
  scored.guess.summary = SummaryOf(scored.guess.config);
  return scored;
}

struct Family {
  std::string pattern;
  bool is_certain;  // A few groups with unnumbered names may as well be splits, or parts of each sample.
};

// "demo_*" for demo_0, demo_1 and so on, if most of a group's children are named so; or "*" for children of any name.
std::optional<Family> FindFamily(Node group) {
  std::map<std::string, size_t> stems;
  for (const Entry& child : group.children()) {
    const auto digit = std::find_if(child.name.begin(), child.name.end(), absl::ascii_isdigit);
    if (digit != child.name.end()) ++stems[std::string(child.name.begin(), digit)];
  }
  const auto best = std::max_element(stems.begin(), stems.end(), [](auto a, auto b) { return a.second < b.second; });
  const size_t children = group.children().size();
  if (best != stems.end() && best->second >= 2 && 2 * best->second > children && !HasWildcard(best->first)) {
    return Family{absl::StrCat(best->first, best->second == children || !best->first.empty() ? "*" : "[0-9]*"), true};
  }
  const auto is_group = [](const Entry& child) { return child.kind == Entry::Kind::kGroup; };
  const bool all_groups = children >= 2 && std::all_of(group.children().begin(), group.children().end(), is_group);
  if (children < kManyArrays && !all_groups) return std::nullopt;
  return Family{"*", children >= kManyArrays / 8};
}

class Suggester {
 public:
  Suggester(FileSet& set, std::span<const Shard* const> files)
      : set_(set),
        files_(files),
        root_(Node::Root(TypicalFile(files))),
        roots_(MatchObjects(set, files, "").value_or(std::vector<Object>())) {}

  std::vector<LayoutGuess> Run() && {
    if (HoldsRecords(*root_.file)) {
      scored_.push_back({{"seqp's records, by INDEX", {.layout = LayoutKind::kRecords}}, kSaturated});
    }
    if (std::optional<LayoutGuess> cells = GuessSingleCells(set_, root_)) {
      scored_.push_back({*std::move(cells), kSaturated});
    }
    if (scored_.empty()) AddMeant();
    has_root_guess_ = !scored_.empty() && scored_[0].guess.is_of_root;
    if (scored_.empty() || has_root_guess_) SearchGroups();
    std::stable_sort(scored_.begin(), scored_.end(),
                     [](const Scored& a, const Scored& b) { return a.bytes > b.bytes; });
    scored_.resize(std::min(scored_.size(), kMostGuesses));
    if (const Candidates all = scored_.empty() ? ListCandidates(set_, root_, true) : Candidates(); !all.empty()) {
      scored_.push_back(WithFields(LayoutKind::kObjects, "", all));
      scored_.back().guess.summary = "one sample for each file";
    }
    std::vector<LayoutGuess> guesses(scored_.size());
    std::transform(scored_.begin(), scored_.end(), guesses.begin(), std::mem_fn(&Scored::guess));
    return guesses;
  }

 private:
  void AddMeant() {
    for (LayoutGuess& guess : GuessByConvention(set_, files_)) {
      uint64_t bytes = 0;
      for (const FieldConfig& field : guess.config.fields) {
        const absl::StatusOr<Column> column = FindColumn(set_, root_, "", field.Path());
        if (column.ok()) bytes = SaturatingAdd(bytes, BytesOf(*column));
      }
      if (std::ranges::count(guess.config.fields, 0, &FieldConfig::axis) == std::ssize(guess.config.fields) &&
          guess.is_of_root) {
        DeclareRagged(roots_, guess.config);
      }
      scored_.push_back({std::move(guess), bytes});
    }
  }

  void SearchGroups() {
    std::deque<std::pair<Node, std::string>> groups = {{root_, ""}};
    std::set<const Group*> seen = {root_.group};
    for (; !groups.empty(); groups.pop_front()) {
      const auto& [group, path] = groups.front();
      const std::optional<Family> family = FindFamily(group);
      const bool holds_samples =
          family && AddFamily(JoinPath(path, family->pattern), family->is_certain) && family->is_certain;
      if (holds_samples && group.children().size() >= kManyArrays) continue;
      AddRows(group, path, !holds_samples);
      for (const Entry& child : group.children()) {
        const absl::StatusOr<Node> node = set_.Follow(group, child);
        const bool is_private =
            child.name.starts_with("_i_") || (child.name.starts_with('#') && child.name.ends_with('#'));
        if (node.ok() && node->group != nullptr && !is_private && seen.size() < kMostGroupsSearched &&
            seen.insert(node->group).second) {
          groups.emplace_back(*node, JoinPath(path, child.name));
        }
      }
    }
  }

  void AddRows(Node group, const std::string& path, bool look_below) {
    const Candidates own = ListCandidates(set_, group, false);
    if (path.empty() && has_root_guess_) return AddSlices(own, path);
    const Candidates all = look_below ? ListCandidates(set_, group, true) : own;
    // MATLAB stores dimensions in reverse, so what are rows to its users come last.
    const bool is_matlab = std::any_of(own.begin(), own.end(), std::mem_fn(&Candidate::is_matlab));
    const int64_t axis = is_matlab && Aligned(own, -1).size() >= Aligned(own).size() ? -1 : 0;
    const Candidates leading = Aligned(own, axis);
    const Candidates rows = leading.empty() ? Aligned(all) : WithRows(all, leading[0].Rows(axis), axis);
    // inputs/x goes with targets/y, but train/x does not go with test/x. Arrays of one subgroup are left to that.
    std::set<std::string> names;
    std::set<std::string> subgroups;
    for (const Candidate& array : rows) {
      names.insert(array.path.substr(array.path.rfind('/') + 1));
      subgroups.insert(array.path.substr(0, array.path.find('/')));
    }
    if (!leading.empty() || (names.size() == rows.size() && subgroups.size() > 1)) {
      scored_.push_back(WithFields(LayoutKind::kRows, path, rows, axis));
      if (axis == 0) DeclareRagged(roots_, scored_.back().guess.config);
    }
    AddSlices(own, path);
  }

  void AddSlices(const Candidates& arrays, const std::string& path) {
    const auto offsets = std::find_if(arrays.begin(), arrays.end(), [](const Candidate& array) {
      const std::string name = absl::AsciiStrToLower(array.path);
      return array.is_integer && array.shape.size() == 1 && array.shape[0] >= 2 &&
             (absl::StrContains(name, "offset") || absl::EndsWith(name, "ptr") || absl::EndsWith(name, "splits"));
    });
    if (offsets == arrays.end()) return;
    Candidates flat = arrays;
    std::erase_if(flat, [&](const Candidate& array) {
      return array.Rows(0) == offsets->shape[0] || array.Rows(0) == offsets->shape[0] - 1;
    });
    Candidates fields = Aligned(flat);
    const size_t sliced = fields.size();
    if (sliced == 0) return;
    for (const Candidate& array : WithRows(arrays, offsets->shape[0] - 1)) fields.push_back(array);
    Scored& scored = scored_.emplace_back(WithFields(LayoutKind::kOffsets, path, fields));
    scored.bytes = SaturatingAdd(scored.bytes, offsets->bytes);
    for (size_t i = 0; i < sliced; ++i) scored.guess.config.fields[i].offsets = JoinPath(path, offsets->path);
  }

  // Returns whether the pattern gives samples.
  bool AddFamily(const std::string& pattern, bool is_certain, int depth_left = 3) {
    const absl::StatusOr<std::vector<Object>> objects = MatchObjects(set_, files_, pattern);
    if (!objects.ok() || objects->size() < 2) return false;
    const Node first = objects->front().node;
    // Such as a group for each class, with an array for each picture.
    const std::optional<Family> inner =
        first.children().size() >= kManyArrays / 4 && depth_left > 0 ? FindFamily(first) : std::nullopt;
    if (inner && AddFamily(JoinPath(pattern, inner->pattern), is_certain, depth_left - 1)) return true;

    Candidates arrays;
    if (first.group != nullptr) {
      arrays = ListCandidates(set_, first, true);
      std::erase_if(
          arrays, [&](const Candidate& array) { return !FindColumn(set_, objects->back().node, "", array.path).ok(); });
    } else if (const absl::StatusOr<Column> column = FindColumn(set_, first, "", "."); column.ok()) {
      arrays = {{"data", column->shape(), SaturatingProduct(column->shape(), column->member->size)}};
    }
    if (arrays.empty()) return false;

    const uint64_t in_a_file = DivideRoundingUp(objects->size(), files_.size());
    const auto add = [&](Scored scored, absl::string_view summary) {
      Arrangement& config = scored.guess.config;
      config.objects = pattern;
      if (first.group == nullptr) config.fields[0].path = ".";
      DeclareRagged(*objects, config);
      AddSplits(config);
      scored.guess.summary = absl::StrCat(summary, Quoted(pattern));
      // A few arrays are likelier to be fields.
      scored.bytes = is_certain ? SaturatingMultiply(scored.bytes, in_a_file) : 0;
      if (first.group == nullptr) {
        scored.bytes = in_a_file >= kManyArrays / 2 ? SaturatingMultiply(scored.bytes, 2) : scored.bytes / 2;
      }
      scored_.push_back(std::move(scored));
    };
    // Episodes have several arrays of one length, and among them the actions taken.
    const Candidates steps = Aligned(arrays);
    if (steps.size() >= 2 && std::any_of(steps.begin(), steps.end(), [](const Candidate& array) {
          return absl::StrContains(array.path, "action");
        })) {
      Scored windows = WithFields(LayoutKind::kWindows, "", steps);
      windows.guess.config.window.length = 1;
      windows.bytes = WithFields(LayoutKind::kObjects, "", arrays).bytes;
      add(std::move(windows), "windows within each of ");
    }
    Scored whole = WithFields(LayoutKind::kObjects, "", arrays);
    for (const Entry& attribute : first.attributes()) {
      const std::optional<Node> last = objects->back().node.Attribute(attribute.name);
      const bool is_taken = std::any_of(arrays.begin(), arrays.end(),
                                        [&](const Candidate& array) { return array.path == attribute.name; });
      if (!is_taken && last && ColumnOf(set_, {*last, ""}).ok()) {
        whole.guess.config.fields.push_back({.name = attribute.name, .attribute = attribute.name});
      }
    }
    add(std::move(whole), "one sample for each of ");
    return true;
  }

  // Declares the dimensions that differ among the objects.
  void DeclareRagged(std::span<const Object> objects, Arrangement& config) {
    for (FieldConfig& field : config.fields) {
      std::optional<Shape> first;
      std::set<int64_t> differing;
      for (size_t i = 0; i < objects.size() && !field.attribute; ++i) {
        const std::optional<Found> found = set_.Find(objects[i].node, field.Path()).value_or(std::nullopt);
        if (!found || found->node.array == nullptr || SaturatingProduct(found->node.array->shape) == 0) continue;
        const Shape& shape = found->node.array->shape;
        if (!first) first = shape;
        for (size_t d = 1; d < std::min(shape.size(), first->size()); ++d) {
          if (shape[d] != (*first)[d]) differing.insert(static_cast<int64_t>(d));
        }
      }
      field.ragged.assign(differing.begin(), differing.end());
    }
  }

  // robomimic keeps the names of each split's episodes in an array under "mask".
  void AddSplits(Arrangement& config) {
    const std::optional<Found> masks = set_.Find(root_, "mask").value_or(std::nullopt);
    for (const Entry& mask : masks ? masks->node.children() : std::span<const Entry>()) {
      const absl::StatusOr<Column> list = FindColumn(set_, masks->node, "", mask.name);
      if (list.ok() && list->member->dtype == DType::kString) config.subsets[mask.name].list = "mask/" + mask.name;
    }
  }

  FileSet& set_;
  const std::span<const Shard* const> files_;
  const Node root_;
  const std::vector<Object> roots_;
  std::vector<Scored> scored_;
  bool has_root_guess_ = false;
};

}  // namespace

const Shard& TypicalFile(std::span<const Shard* const> files) {
  const auto found =
      std::find_if(files.begin(), files.end(), [](const Shard* file) { return !Node::Root(*file).children().empty(); });
  return **(found == files.end() ? files.begin() : found);
}

std::vector<LayoutGuess> GuessByConvention(FileSet& set, std::span<const Shard* const> files) {
  constexpr size_t kMostFilesAsked = 16;
  std::vector<LayoutGuess> guesses = Conventions().GuessLayouts(set, Node::Root(TypicalFile(files)));
  // A file may have nothing but stand-ins for empty arrays.
  for (size_t i = 1; i < std::min(files.size(), kMostFilesAsked) && guesses.empty(); ++i) {
    const std::vector<ArrayPath> arrays = ListArrays(set, Node::Root(*files[i - 1]), false);
    const auto is_empty = [&](const ArrayPath& array) {
      return RoleAt(set, Node::Root(*files[i - 1]), array.path).kind == Role::Kind::kEmpty;
    };
    if (std::ranges::none_of(arrays, is_empty)) break;
    guesses = Conventions().GuessLayouts(set, Node::Root(*files[i]));
  }
  return guesses;
}

std::vector<LayoutGuess> GuessLayouts(FileSet& set, std::span<const Shard* const> files) {
  if (!TypicalFile(files).format().traits().is_table) return Suggester(set, files).Run();
  LayoutGuess rows{"rows of its columns", {.layout = LayoutKind::kRows}};
  for (std::string& name : TableColumns(files)) rows.config.fields.push_back({.name = std::move(name)});
  return rows.config.fields.empty() ? std::vector<LayoutGuess>() : std::vector{std::move(rows)};
}

}  // namespace shardfeed::server
