#include "server/convention/pandas.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/text.h"
#include "server/format/objects.h"

namespace shardfeed::server {
namespace {

bool IsOfPandas(const Site& site) { return HasAttribute(site.parent, "pandas_type") && site.node.array != nullptr; }

bool IsBlock(absl::string_view name) { return absl::StartsWith(name, "block") && absl::EndsWith(name, "_values"); }

// Of a table's column, or of an array of the fixed format: "datetime64[ns]", for one.
std::string TypeOf(const Site& site) {
  for (const std::string& name : site.member.empty() ? std::vector<std::string>{"value_type", "kind"}
                                                     : std::vector{site.member + "_dtype", site.member + "_kind"}) {
    std::string type = site.Text(name);
    if (type == "datetime64" || type == "timedelta64") type += "[ns]";
    if (!type.empty()) return type;
  }
  return "";
}

bool HoldsTimes(absl::string_view type) {
  return absl::StartsWith(type, "datetime64[") || absl::StartsWith(type, "timedelta64[");
}

bool HoldsCategories(const Site& site) { return site.Text(site.member + "_meta") == "category"; }

// The items of a list of plain names or numbers, which PyTables has pickled as text. Nothing for any other pickle.
std::optional<std::vector<std::string>> NamesIn(absl::string_view pickle) {
  if (!absl::ConsumePrefix(&pickle, "(lp") || !absl::ConsumeSuffix(&pickle, "\na.")) return std::nullopt;
  std::vector<std::string> names;
  for (absl::string_view line : absl::StrSplit(pickle.substr(pickle.find('\n') + 1), '\n')) {
    absl::ConsumePrefix(&line, "a");
    if (absl::StartsWith(line, "p")) continue;
    if (absl::ConsumePrefix(&line, "S'")) {
      names.emplace_back(absl::StripSuffix(line, "'"));
      continue;
    }
    const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '\\'; };
    if (line.empty() || !absl::StrContains("VIF", line[0]) || !std::ranges::all_of(line, is_plain)) return std::nullopt;
    names.emplace_back(line.substr(1));
  }
  return names;
}

// An index of periods is integers, which count the frequency that is pickled beside it. Empty for any other array.
std::string PeriodOf(const Site& site) {
  if (site.member != "index") return site.Text("index_class") == "period" ? site.Text("freq") : "";
  const std::string settings = TextAttribute(site.parent, "info");
  const size_t first = std::min(settings.find("Vfreq\n"), settings.size());
  std::string frequency;
  for (const absl::string_view line :
       absl::StrSplit(settings.substr(first, settings.find("\nRp", first) - first), '\n')) {
    const absl::string_view stem = line.substr(0, line.find_last_not_of("0123456789") + 1);
    absl::StrAppend(&frequency, absl::EndsWith(stem, "p") ? stem : line);  // Without the pickle's own numbering.
  }
  return frequency;
}

void AddColumnNames(const Site& site, std::vector<Meaning>& meanings) {
  const std::string pickle = site.Text(site.member + "_kind");
  if (!pickle.starts_with("(lp")) return;
  const std::optional<std::vector<std::string>> names = NamesIn(pickle);
  meanings.push_back(
      {.subject = "columns", .texts = names.value_or(std::vector{pickle}), .is_labels = names.has_value()});
}

// A block's columns are in one array, or with a MultiIndex in two for each level.
void AddBlockItems(const Site& site, std::vector<Meaning>& meanings) {
  const std::string items = absl::StrCat(absl::StripSuffix(site.name, "_values"), "_items");
  for (const Entry& child : site.parent.children()) {
    const std::optional<Site> names = child.name.starts_with(items) ? site.Sibling(child.name) : std::nullopt;
    if (names && names->AsColumn()) meanings.push_back({child.name, {}, names->AsColumn(), child.name == items});
  }
}

class Pandas : public Convention {
 public:
  Role RoleOf(const Site& site) const override {
    const bool is_index =
        absl::StrContains("/" + site.folder, "/_i_") && HasAttribute(site.root(), "PYTABLES_FORMAT_VERSION");
    if (is_index) {
      return {Role::Kind::kBookkeeping,
              "it is part of an index that PyTables keeps for searches; name the table's columns"};
    }
    if (IsOfPandas(site) &&
        (SaturatingProduct(site.node.array->shape) == 0 || (site.Has("shape") && site.Has("value_type")))) {
      return {Role::Kind::kEmpty};
    }
    if (site.Text("PSEUDOATOM") == "object") {
      return {Role::Kind::kUnreadable,
              absl::StrCat("it holds pickled Python objects, which are never loaded; ",
                           IsOfPandas(site) ? "save the frame with format=\"table\", or as Parquet"
                                            : "store them as text or numbers")};
    }
    if (!IsOfPandas(site)) return {};
    const bool lists_categories = absl::EndsWith(site.folder, "/meta") && site.name == "table";
    const bool lists_columns = site.name.starts_with("axis0") || absl::StrContains(site.name, "_items");
    return {lists_categories || lists_columns || absl::StrContains(site.name, "_level") ? Role::Kind::kAside
                                                                                        : Role::Kind::kData};
  }

  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    if (site.node.array != nullptr && site.name.ends_with("_values")) AddBlockItems(site, meanings);
    if (!IsOfPandas(site)) return;
    // Times are integers too, so a file that has plain integers in their place is to differ.
    const std::string type = TypeOf(site);
    meanings.push_back({"type of time", {HoldsTimes(type) ? type.substr(0, type.find_first_of(",]")) + "]" : "none"}});
    const std::optional<Site> categories =
        HoldsCategories(site) ? site.Sibling(absl::StrCat("meta/", site.member, "/meta/table/values")) : std::nullopt;
    if (categories && categories->AsColumn()) meanings.push_back({"categories", {}, categories->AsColumn(), true});
    if (!site.member.empty()) meanings.push_back({"type of column", {HoldsCategories(site) ? "category" : "plain"}});
    if (site.name == "values") meanings.push_back({"name", {TextAttribute(site.parent, "name")}});
    if (!HoldsTimes(type)) meanings.push_back({"kind of period", {PeriodOf(site)}});
    AddColumnNames(site, meanings);
    // The codes of a MultiIndex.
    if (const size_t at = site.name.find("_label"); at != std::string::npos) {
      const std::optional<Site> level = site.Sibling(std::string(site.name).replace(at, 6, "_level"));
      if (level && level->AsColumn()) meanings.push_back({"categories", {}, level->AsColumn(), true});
    }
  }

  void AddScaling(const Site& site, const Member& /*member*/, Scaling& scaling) const override {
    if (IsOfPandas(site) && HoldsTimes(TypeOf(site))) scaling.default_fills = {kNotATime};
    if (IsOfPandas(site) && HoldsCategories(site)) scaling.default_fills = {-1};
  }

  std::optional<TimeAxis> TimeAxisOf(const Site& site) const override {
    const std::string type = IsOfPandas(site) ? TypeOf(site) : "";
    absl::string_view unit = type;
    if (!absl::ConsumePrefix(&unit, "datetime64[")) return std::nullopt;
    return TimeAxis::Since1970(unit.substr(0, unit.find_first_of(",]")));
  }

  std::vector<LayoutGuess> GuessLayouts(FileSet& set, Node root) const override {
    std::vector<LayoutGuess> guesses;
    if (!HasAttribute(root, "PYTABLES_FORMAT_VERSION")) return guesses;
    ForEachGroup(set, root, [&](const Site& group, const std::string& path) {
      if (!group.Has("pandas_type")) return true;
      LayoutGuess guess{"the rows of pandas' " + Quoted(path), {.layout = LayoutKind::kRows}};
      for (const ArrayPath& array : ListArrays(set, group.node, false)) {
        const std::string& own = array.path;
        const bool is_index =
            own == "axis1" || own == "index" || own.starts_with("axis1_label") || own.starts_with("index_label");
        if (!is_index && !IsBlock(own) && own != "values" && !own.starts_with("table/")) continue;
        guess.config.fields.push_back({.name = own == "axis1" ? "index" : std::string(absl::StripPrefix(own, "table/")),
                                       .path = JoinPath(path, own)});
      }
      if (!guess.config.fields.empty()) guesses.push_back(std::move(guess));
      return false;
    });
    return guesses;
  }
};

}  // namespace

const Convention& PandasConvention() {
  static const Pandas convention;
  return convention;
}

}  // namespace shardfeed::server
