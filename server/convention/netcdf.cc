#include "server/convention/netcdf.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "common/text.h"
#include "server/format/numbers.h"
#include "server/format/objects.h"

namespace shardfeed::server {
namespace {

// Before the name of a variable that shares it with a dimension whose coordinates it is not.
constexpr char kClashPrefix[] = "_nc4_non_coord_";
constexpr char kDimensionIds[] = "_Netcdf4Coordinates";
constexpr char kDimensionId[] = "_Netcdf4Dimid";

bool IsScale(const Site& site) { return site.node.array != nullptr && site.Text("CLASS") == "DIMENSION_SCALE"; }

bool IsPlaceholder(const Site& site) { return site.Text("NAME").starts_with("This is a netCDF dimension but not"); }

// Where an array's dimensions may be defined: in its group and those above it, the nearest first.
std::vector<Node> GroupsAround(const Site& site) {
  std::vector<Node> groups = {site.parent};
  const auto add = [&](Node group) {
    if (group.group != groups.back().group) groups.push_back(group);
  };
  for (std::optional<Site> above = site; above && above->parent.group != site.object.group && !above->name.empty();) {
    above = site.InObject(above->folder);
    if (above) add(above->parent);
  }
  add(site.root());
  return groups;
}

std::vector<Site> ScalesNear(const Site& site) {
  constexpr size_t kMostChildren = 4096;
  std::vector<Site> scales;
  for (const Node group : GroupsAround(site)) {
    for (const Entry& child : group.children().first(std::min(kMostChildren, group.children().size()))) {
      if (child.kind != Entry::Kind::kArray || !HasAttribute(group.file->NodeOf(child.target), "CLASS")) continue;
      if (std::optional<Site> scale = Site::Of(*site.set, group, child.name); scale && IsScale(*scale)) {
        scales.push_back(*std::move(scale));
      }
    }
  }
  return scales;
}

// Old files tie an array to its dimensions only by references, so there the sizes have to tell.
std::vector<std::string> NamesOfScales(const Site& site) {
  const Shape& shape = site.node.array->shape;
  if (shape.size() == 1 && IsScale(site)) return {site.name};
  if (!site.Has(kDimensionIds) && !site.Has("DIMENSION_LIST")) return {};
  const std::vector<double> ids = site.Numbers(kDimensionIds);
  const std::vector<Site> scales = ScalesNear(site);
  std::vector<std::string> names;
  for (size_t d = 0; d < shape.size(); ++d) {
    const auto is_it = [&](const Site& scale) {
      return ids.size() == shape.size() ? scale.Numbers(kDimensionId) == std::vector{ids[d]}
                                        : scale.node.array->shape == Shape{shape[d]};
    };
    if (std::ranges::count_if(scales, is_it) != 1) return {};
    names.push_back(std::ranges::find_if(scales, is_it)->name);
  }
  return names;
}

// Bytes have none, since all their values are commonly used.
std::vector<double> DefaultFills(DType dtype) {
  constexpr double kOfFloats = 9.9692099683868690e36;
  static const std::map<DType, double> fills = {{DType::kInt16, -32'767},        {DType::kUint16, 65'535},
                                                {DType::kInt32, -2'147'483'647}, {DType::kUint32, 4'294'967'295},
                                                {DType::kInt64, -0x1p63},        {DType::kUint64, 0x1p64},
                                                {DType::kFloat32, kOfFloats},    {DType::kFloat64, kOfFloats}};
  return fills.contains(dtype) ? std::vector{fills.at(dtype)} : std::vector<double>();
}

void AddAttributes(const Site& site, Scaling& scaling) {
  for (const absl::string_view name : {"scale_factor", "add_offset", "_FillValue", "missing_value"}) {
    if (!site.Has(name)) continue;
    const std::vector<double> values = site.Numbers(name);
    const bool is_fill = name == "_FillValue" || name == "missing_value";
    if (is_fill ? values.empty() : values.size() != 1) {
      scaling.problem = absl::StrCat("its ", name, " is not a number, so it can't be unpacked; mend that attribute");
    } else if (is_fill) {
      std::ranges::copy_if(values, std::back_inserter(scaling.fills), [](double fill) { return !std::isnan(fill); });
    } else {
      (name == "scale_factor" ? scaling.scale : scaling.offset) = values[0];
      scaling.needs_double |= site.Attribute(name)->member->dtype == DType::kFloat64;
    }
  }
}

// It is of stored numbers. Some writers give floats for packed integers, and then mean the values.
void AddValidRange(const Site& site, const Member& member, Scaling& scaling) {
  for (const absl::string_view name : {"valid_min", "valid_max", "valid_range"}) {
    std::vector<double> bounds = site.Numbers(name);
    if (bounds.size() != (name == "valid_range" ? 2 : 1)) continue;
    if (bounds.size() == 1) {
      bounds = name == "valid_min" ? std::vector{bounds[0], HUGE_VAL} : std::vector{-HUGE_VAL, bounds[0]};
    }
    const bool is_of_values = IsInteger(member.dtype) && !IsInteger(site.Attribute(name)->member->dtype) &&
                              (site.Has("scale_factor") || site.Has("add_offset"));
    for (double& bound : bounds) {
      bound =
          is_of_values ? std::round((bound - scaling.offset) / scaling.scale) : bound + (bound < 0 ? scaling.wrap : 0);
    }
    if (is_of_values && scaling.scale < 0) std::swap(bounds[0], bounds[1]);
    if (std::isfinite(bounds[0])) scaling.least = bounds[0];
    if (std::isfinite(bounds[1])) scaling.most = bounds[1];
  }
}

void AddCoordinates(const Site& coordinates, size_t dimension, std::vector<Meaning>& meanings) {
  const std::string subject = absl::StrCat("dimension ", dimension);
  const std::optional<Column> values = coordinates.AsColumn();
  if (!values) return;
  Scaling packing;
  AddAttributes(coordinates, packing);
  if (coordinates.Has("units")) {
    meanings.push_back(
        {.subject = "units of " + subject, .texts = {coordinates.Text("units")}, .dimension = dimension});
  }
  meanings.push_back({.subject = "packing of " + subject,
                      .texts = {absl::StrCat(packing.scale, " n + ", packing.offset)},
                      .dimension = dimension});
  meanings.push_back({.subject = subject, .values = values, .dimension = dimension});
}

class Netcdf : public Convention {
 public:
  Role RoleOf(const Site& site) const override {
    if (site.name.starts_with(kClashPrefix)) return {Role::Kind::kAside};
    if (!IsPlaceholder(site)) return {};
    if (const auto variable = site.Sibling(kClashPrefix + site.name); variable && variable->node.array != nullptr) {
      return {.instead = variable};
    }
    return {Role::Kind::kBookkeeping,
            "it only holds the place of a netCDF dimension, and has no values; name a variable"};
  }

  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    if (site.node.array == nullptr) return;
    const std::optional<TimeAxis> time = TimeAxisOf(site);
    meanings.push_back({"kind of values", {time ? "dates" : "no dates"}});
    if (!time && site.Has("units")) meanings.push_back({"units", {site.Text("units")}});
    if (time || site.Has("calendar")) {
      meanings.push_back({"calendar", {time ? std::string(time->days()) : site.Text("calendar")}});
    }
    if (site.Has("flag_meanings")) meanings.push_back({"flag_meanings", site.Texts("flag_meanings")});
    for (const char* name : {"flag_values", "flag_masks"}) {
      if (site.Has(name)) meanings.push_back({name, {}, site.Attribute(name)});
    }
    const auto [names, coordinates] = DimensionsOf(site);
    for (size_t d = 0; d < names.size(); ++d) {
      if (std::ranges::count(names, names[d]) == 1) {
        meanings.push_back({"place of the dimension " + Quoted(names[d]), {absl::StrCat(d)}});
      }
      if (coordinates[d] && !TimeAxisOf(*coordinates[d])) AddCoordinates(*coordinates[d], d, meanings);
    }
  }

  void AddScaling(const Site& site, const Member& member, Scaling& scaling) const override {
    AddPacking(site, member, scaling);
    const bool is_netcdf =
        site.Has(kDimensionIds) || site.Has(kDimensionId) || HasAttribute(site.root(), "_NCProperties");
    if (is_netcdf && !site.Has("_FillValue") && scaling.wrap == 0) scaling.default_fills = DefaultFills(member.dtype);
    if (member.dtype == DType::kInt64 && (site.Has("units") || TimeAxisOf(site))) scaling.default_fills = {kNotATime};
    AddValidRange(site, member, scaling);
  }

  // A coordinate's bounds go by its units.
  std::optional<TimeAxis> TimeAxisOf(const Site& site) const override {
    const auto own = [](const Site& each) { return TimeAxis::OfUnits(each.Text("units"), each.Text("calendar")); };
    if (site.Has("units")) return own(site);
    if (site.node.array == nullptr || site.node.array->shape.size() != 2 || site.node.array->shape[1] != 2) {
      return std::nullopt;
    }
    const Dimensions dimensions = DimensionsOf(site);
    const std::optional<Site> first = dimensions.names.empty() ? std::nullopt : dimensions.coordinates[0];
    return first && first->Text("bounds") == site.name ? own(*first) : std::nullopt;
  }

  Dimensions DimensionsOf(const Site& site) const override {
    if (site.node.array == nullptr) return {};
    const Shape& shape = site.node.array->shape;
    Dimensions dimensions{site.Has("_ARRAY_DIMENSIONS") ? site.Texts("_ARRAY_DIMENSIONS") : NamesOfScales(site)};
    if (dimensions.names.size() != shape.size()) return {};
    for (size_t d = 0; d < shape.size(); ++d) {
      const std::string& name = dimensions.names[d];
      std::optional<Site> found;
      for (const Node group : GroupsAround(site)) {
        if (!found && group.group != nullptr) found = Site::Of(*site.set, group, name);
      }
      const bool fits = found && found->node.array != nullptr && found->node.array->shape == Shape{shape[d]};
      dimensions.coordinates.push_back(fits && !IsPlaceholder(*found) ? found : std::nullopt);
    }
    return dimensions;
  }

  // Samples are counted by a dimension that comes first in some variable, and later in none.
  std::vector<LayoutGuess> GuessLayouts(FileSet& set, Node root) const override {
    struct Variable {
      std::string path;
      std::string first_dimension;
    };
    std::vector<Variable> variables;
    std::set<std::string> leading;
    std::set<std::string> later;
    for (const ArrayPath& array : ListArrays(set, root, false)) {
      std::optional<Site> site = Site::Of(set, root, array.path);
      if (!site || site->node.array == nullptr) return {};
      const Role role = RoleOf(*site);
      if (role.instead) site = role.instead;
      if (!role.is_field() || (site->node.array->shape.empty() && site->node.type().problem.empty())) continue;
      const std::vector<std::string> names = DimensionsOf(*site).names;
      if (names.empty()) return {};
      variables.push_back({array.path, names[0]});
      if (names != std::vector{site->name}) leading.insert(names[0]);
      later.insert(names.begin() + 1, names.end());
    }
    std::map<std::string, Arrangement> by_dimension;
    for (const Variable& variable : variables) {
      if (!leading.contains(variable.first_dimension) || later.contains(variable.first_dimension)) continue;
      by_dimension[variable.first_dimension].fields.push_back({.name = variable.path});
    }
    std::vector<LayoutGuess> guesses;
    for (auto& [dimension, config] : by_dimension) {
      config.layout = LayoutKind::kRows;
      guesses.push_back({SummaryOf(config), config, true});
    }
    return guesses;
  }
};

}  // namespace

void AddPacking(const Site& site, const Member& member, Scaling& scaling) {
  AddAttributes(site, scaling);
  if (member.dtype >= DType::kInt8 && member.dtype <= DType::kInt64 &&
      absl::EqualsIgnoreCase(site.Text("_Unsigned"), "true")) {
    scaling.wrap = std::ldexp(1, 8 * static_cast<int>(DTypeSize(member.dtype)));
    for (double& fill : scaling.fills) fill += fill < 0 ? scaling.wrap : 0;
  }
  std::ranges::sort(scaling.fills);
  scaling.fills.erase(std::unique(scaling.fills.begin(), scaling.fills.end()), scaling.fills.end());
}

const Convention& NetcdfConvention() {
  static const Netcdf convention;
  return convention;
}

}  // namespace shardfeed::server
