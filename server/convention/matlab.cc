#include "server/convention/matlab.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/text.h"
#include "server/format/objects.h"

namespace shardfeed::server {
namespace {

constexpr char kClass[] = "MATLAB_class";

bool IsVector(const Shape& shape) { return shape.size() == 2 && std::min(shape[0], shape[1]) == 1; }

// The stored dimension that counts a variable's samples. A vector's is its long one.
int64_t AxisOf(const Shape& shape, int64_t of_matrices) {
  if (!IsVector(shape)) return of_matrices;
  return shape[0] == 1 ? -1 : 0;
}

class Matlab : public Convention {
 public:
  Role RoleOf(const Site& site) const override {
    const std::string kind = site.Text(kClass);
    if (absl::StrContains(site.folder, "#subsystem#")) {
      return {Role::Kind::kBookkeeping, "it is MATLAB's private store of objects; name a variable"};
    }
    if (site.Has("MATLAB_empty") && site.Numbers("MATLAB_empty") != std::vector{0.0}) return {Role::Kind::kEmpty};
    if (absl::StrContains(site.folder, "#refs#") || HasAttribute(site.parent, "MATLAB_sparse") || kind == "char") {
      return {Role::Kind::kAside};
    }
    if (site.Has("MATLAB_object_decode") || HasAttribute(site.parent, "MATLAB_object_decode")) {
      return {Role::Kind::kUnreadable, absl::StrCat("it is only the handle of a MATLAB object",
                                                    kind.empty() ? "" : " of the class " + Quoted(kind),
                                                    "; save its contents as numeric arrays")};
    }
    if (kind == "cell") {
      return {Role::Kind::kUnreadable, "it is a MATLAB cell array, which holds references; save it with cell2mat"};
    }
    return {};
  }

  void AddMeanings(const Site& site, std::vector<Meaning>& meanings) const override {
    if (site.Has(kClass)) meanings.push_back({kClass, {site.Text(kClass)}});
  }

  // Tables have their samples first in MATLAB, so last here. Stacks of pictures have them last there.
  std::vector<LayoutGuess> GuessLayouts(FileSet& set, Node root) const override {
    std::vector<std::pair<std::string, Shape>> variables;
    std::vector<FieldConfig> unreadable;
    for (const ArrayPath& array : ListArrays(set, root, false)) {
      const std::optional<Site> site = Site::Of(set, root, array.path);
      if (!site || site->node.array == nullptr || !site->Has(kClass)) return {};
      const Role::Kind role = RoleOf(*site).kind;
      if (role == Role::Kind::kUnreadable) unreadable.push_back({.name = array.path});
      const Shape& shape = site->node.array->shape;
      if (role == Role::Kind::kData && SaturatingProduct(shape) > 1) variables.emplace_back(array.path, shape);
    }
    if (variables.empty()) return {};
    const bool has_stack = std::ranges::any_of(variables, [](const auto& each) { return each.second.size() > 2; });
    for (const int64_t axis : has_stack ? std::array<int64_t, 2>{0, -1} : std::array<int64_t, 2>{-1, 0}) {
      const auto rows = [axis](const auto& each) {
        return AxisOf(each.second, axis) < 0 ? each.second.back() : each.second[0];
      };
      if (std::ranges::count(variables, rows(variables[0]), rows) != std::ssize(variables)) continue;
      Arrangement config{.layout = LayoutKind::kRows};
      for (const auto& [name, shape] : variables) config.fields.push_back({.name = name, .axis = AxisOf(shape, axis)});
      const std::string summary = SummaryOf(config);
      config.fields.insert(config.fields.end(), unreadable.begin(), unreadable.end());
      return {{summary, std::move(config), true}};
    }
    return {};
  }
};

}  // namespace

const Convention& MatlabConvention() {
  static const Matlab convention;
  return convention;
}

}  // namespace shardfeed::server
