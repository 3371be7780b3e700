#include "server/convention/netcdf.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "common/status.h"

namespace shardfeed::server {
namespace {

absl::Status ApplyAttribute(FileSet& set, Node attribute, absl::string_view name, Scaling& scaling,
                            bool& needs_double) {
  SF_ASSIGN_OR_RETURN(const Column column, ColumnOf(set, {attribute, ""}));
  SF_ASSIGN_OR_RETURN(const std::vector<double> values, ReadDoubles(column));
  if (name == "_FillValue" || name == "missing_value") {
    std::copy_if(values.begin(), values.end(), std::back_inserter(scaling.fills),
                 [](double v) { return !std::isnan(v); });
    return absl::OkStatus();
  }
  if (values.size() != 1) return absl::InvalidArgumentError("");
  (name == "scale_factor" ? scaling.scale : scaling.offset) = values[0];
  needs_double |= column.member->dtype == DType::kFloat64;
  return absl::OkStatus();
}

}  // namespace

std::optional<Scaling> ReadScaling(FileSet& set, const Column& column, std::string& problem, bool& needs_double) {
  const Node node{column.file, nullptr, column.array};
  std::optional<Scaling> scaling;
  for (const absl::string_view name : {"scale_factor", "add_offset", "_FillValue", "missing_value"}) {
    const std::optional<Node> attribute = node.Attribute(name);
    if (!attribute) continue;
    if (!scaling) scaling.emplace();
    if (!ApplyAttribute(set, *attribute, name, *scaling, needs_double).ok() && problem.empty()) {
      problem = absl::StrCat(Describe(column), ": its ", name,
                             " is not a number, so it can't be unpacked; mend that attribute");
    }
  }
  const bool is_signed = column.member->dtype >= DType::kInt8 && column.member->dtype <= DType::kInt64;
  if (is_signed && absl::EqualsIgnoreCase(TextAttribute(node, "_Unsigned"), "true")) {
    if (!scaling) scaling.emplace();
    scaling->wrap = std::ldexp(1, 8 * static_cast<int>(DTypeSize(column.member->dtype)));
    for (double& fill : scaling->fills) fill += fill < 0 ? scaling->wrap : 0;
  }
  if (scaling) {
    std::sort(scaling->fills.begin(), scaling->fills.end());
    scaling->fills.erase(std::unique(scaling->fills.begin(), scaling->fills.end()), scaling->fills.end());
  }
  return scaling;
}

}  // namespace shardfeed::server
