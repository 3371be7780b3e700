#include "server/convention/convention.h"

#include <array>
#include <deque>
#include <set>

#include "common/text.h"
#include "server/base/names.h"
#include "server/convention/matlab.h"
#include "server/convention/netcdf.h"
#include "server/convention/nwb.h"
#include "server/convention/pandas.h"
#include "server/convention/single_cell.h"
#include "server/format/format.h"

namespace shardfeed::server {
namespace {

// A type may itself say what its numbers count.
class TypeNotes : public Convention {
 public:
  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    if (std::string unit = NoteOf(site, "unit"); !unit.empty()) {
      meanings.push_back({"type of time", {NoteOf(site, "type"), std::move(unit)}});
    }
  }

  void AddScaling(const Site& /*site*/, const Member& member, Scaling& scaling) const override {
    if (member.dtype == DType::kInt64 && !member.notes.empty()) scaling.default_fills = {kNotATime};
  }

  std::optional<TimeAxis> TimeAxisOf(const Site& site) const override {
    const std::string type = NoteOf(site, "type");
    return type == "timestamp" || type == "date" ? TimeAxis::Since1970(NoteOf(site, "unit")) : std::nullopt;
  }

 private:
  static std::string NoteOf(const Site& site, absl::string_view name) {
    if (site.node.array == nullptr) return "";
    for (const Member& member : site.node.type().members) {
      const auto note = std::ranges::find(member.notes, name, &Note::name);
      if (member.name == site.member && note != member.notes.end()) return note->text;
    }
    return "";
  }
};

class All : public Convention {
 public:
  Role RoleOf(const Site& site) const override {
    return FirstAnswer([&](const Convention& each) { return each.RoleOf(site); },
                       [](const Role& role) { return role.kind != Role::Kind::kData || role.instead; });
  }

  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    for (const Convention* each : all_) each->AddMeanings(site, meanings);
  }

  void AddScaling(const Site& site, const Member& member, Scaling& scaling) const override {
    for (const Convention* each : all_) each->AddScaling(site, member, scaling);
  }

  std::optional<TimeAxis> TimeAxisOf(const Site& site) const override {
    return FirstAnswer([&](const Convention& each) { return each.TimeAxisOf(site); },
                       [](const auto& axis) { return axis.has_value(); });
  }

  Dimensions DimensionsOf(const Site& site) const override {
    return FirstAnswer([&](const Convention& each) { return each.DimensionsOf(site); },
                       [](const Dimensions& dimensions) { return !dimensions.names.empty(); });
  }

  bool HoldsEnds(const Site& site) const override {
    return std::ranges::any_of(all_, [&](const Convention* each) { return each->HoldsEnds(site); });
  }

  std::vector<LayoutGuess> GuessLayouts(FileSet& set, Node root) const override {
    return FirstAnswer([&](const Convention& each) { return each.GuessLayouts(set, root); },
                       [](const auto& guesses) { return !guesses.empty(); });
  }

 private:
  template <typename Ask, typename IsAnswer>
  std::invoke_result_t<Ask, const Convention&> FirstAnswer(Ask ask, IsAnswer is_answer) const {
    for (const Convention* each : all_) {
      if (auto answer = ask(*each); is_answer(answer)) return answer;
    }
    return {};
  }

  TypeNotes type_notes_;
  const std::array<const Convention*, 6> all_ = {&type_notes_,        &NwbConvention(),        &PandasConvention(),
                                                 &MatlabConvention(), &SingleCellConvention(), &NetcdfConvention()};
};

}  // namespace

const Convention& Conventions() {
  static const All all{};
  return all;
}

std::optional<Site> MarkedSite(FileSet& set, Node object, absl::string_view path) {
  const auto has_notes = [](const Member& member) { return !member.notes.empty(); };
  const bool is_bare =
      object.array != nullptr && object.attributes().empty() && std::ranges::none_of(object.type().members, has_notes);
  return is_bare ? std::nullopt : Site::Of(set, object, path);
}

Role RoleAt(FileSet& set, Node object, absl::string_view path) {
  const std::optional<Site> site =
      object.file->format().traits().is_table ? std::nullopt : MarkedSite(set, object, path);
  return site && site->node.array != nullptr ? Conventions().RoleOf(*site) : Role();
}

std::string SummaryOf(const Arrangement& config) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> names(std::min(kMostNamed, config.fields.size()));
  for (size_t i = 0; i < names.size(); ++i) names[i] = config.fields[i].Path();
  return absl::StrCat(config.layout == LayoutKind::kOffsets ? "slices" : "rows", " of ", QuotedList(names),
                      names.size() < config.fields.size() ? " and more" : "");
}

void ForEachGroup(FileSet& set, Node root, absl::FunctionRef<bool(const Site&, const std::string& path)> visit) {
  constexpr size_t kMostGroups = 1024;
  std::set<const Group*> seen;
  for (std::deque<std::string> paths = {""}; !paths.empty() && seen.size() < kMostGroups; paths.pop_front()) {
    const std::optional<Site> site = Site::Of(set, root, paths.front());
    if (!site || !seen.insert(site->node.group).second || !visit(*site, paths.front())) continue;
    std::vector<std::string> below;
    for (const Entry& child : site->node.children()) {
      if (child.kind == Entry::Kind::kGroup && below.size() < kMostGroups) {
        below.push_back(JoinPath(paths.front(), child.name));
      }
    }
    SortNaturally(below);
    paths.insert(paths.end(), below.begin(), below.end());
  }
}

}  // namespace shardfeed::server
