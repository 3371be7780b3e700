#include "server/convention/nwb.h"

#include "common/text.h"

namespace shardfeed::server {
namespace {

constexpr char kType[] = "neurodata_type";
constexpr char kByChannel[] = "channel_conversion";

bool IsSeriesData(const Site& site) {
  return site.Has("conversion") && (site.Has("unit") || HasAttribute(site.parent, kType));
}

std::optional<Shape> ShapeAt(const Site& group, const std::string& path) {
  const std::optional<Site> site = group.InObject(path);
  const std::optional<Column> column = site ? site->AsColumn() : std::nullopt;
  return column && !column->shape().empty() ? std::optional(column->shape()) : std::nullopt;
}

LayoutGuess GuessSeries(const Site& group, const std::string& path) {
  LayoutGuess guess{"the time series " + Quoted(path), {.layout = LayoutKind::kRows}};
  const std::optional<Shape> data = ShapeAt(group, JoinPath(path, "data"));
  for (const char* name : {"data", "timestamps"}) {
    const std::optional<Shape> shape = ShapeAt(group, JoinPath(path, name));
    if (data && shape && data->front() > 0 && shape->front() == data->front()) {
      guess.config.fields.push_back({.name = name, .path = JoinPath(path, name)});
    }
  }
  return guess;
}

// A column is ragged if it has an index. One whose index has an index too is left out.
LayoutGuess GuessTable(const Site& group, const std::string& path) {
  LayoutGuess guess{"the rows of the table " + Quoted(path), {.layout = LayoutKind::kRows}};
  std::vector<std::string> names = group.Texts("colnames");
  names.insert(names.begin(), "id");
  for (const std::string& name : names) {
    FieldConfig field{.name = name, .path = JoinPath(path, name)};
    if (!ShapeAt(group, *field.path) || ShapeAt(group, *field.path + "_index_index")) continue;
    if (ShapeAt(group, *field.path + "_index")) {
      field.offsets = *field.path + "_index";
      guess.config.layout = LayoutKind::kOffsets;
    }
    guess.config.fields.push_back(std::move(field));
  }
  return guess;
}

class Nwb : public Convention {
 public:
  Role RoleOf(const Site& site) const override {
    if (!HasAttribute(site.root(), "nwb_version")) return {};
    const bool is_about_session = site.parent.group == site.root().group || site.folder.starts_with("specifications/");
    return {is_about_session || HoldsEnds(site) ? Role::Kind::kAside : Role::Kind::kData};
  }

  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    if (!IsSeriesData(site)) return;
    meanings.push_back({"unit", {site.Text("unit")}});
    const std::optional<Site> factors = site.Sibling(kByChannel);
    meanings.push_back({kByChannel, {factors ? "present" : "absent"}});
    if (factors && factors->AsColumn()) meanings.push_back({"factors by channel", {}, factors->AsColumn()});
  }

  void AddScaling(const Site& site, const Member& /*member*/, Scaling& scaling) const override {
    if (!IsSeriesData(site)) return;
    const std::vector<double> conversion = site.Numbers("conversion");
    const std::vector<double> offset = site.Numbers("offset");
    if (conversion.size() == 1) scaling.scale = conversion[0];
    if (offset.size() == 1) scaling.offset = offset[0];
    if (site.Sibling(kByChannel)) {
      scaling.problem =
          absl::StrCat("each channel has a factor of its own, so it can't be unpacked; serve each file alone, with ",
                       kByChannel, " as a per_object field to multiply by");
    }
  }

  bool HoldsEnds(const Site& site) const override { return site.Text(kType) == "VectorIndex"; }

  // Tables under "general" describe the equipment.
  std::vector<LayoutGuess> GuessLayouts(FileSet& set, Node root) const override {
    std::vector<LayoutGuess> guesses;
    if (!HasAttribute(root, "nwb_version")) return guesses;
    ForEachGroup(set, root, [&](const Site& group, const std::string& path) {
      if (path == "general" || path == "specifications") return false;
      LayoutGuess guess = group.Has("colnames") ? GuessTable(group, path) : GuessSeries(group, path);
      if (group.Has(kType) && !guess.config.fields.empty()) guesses.push_back(std::move(guess));
      return true;
    });
    return guesses;
  }
};

}  // namespace

const Convention& NwbConvention() {
  static const Nwb convention;
  return convention;
}

}  // namespace shardfeed::server
