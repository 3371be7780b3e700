#include "server/dataset/scaling.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

// `needs_double` is set if a scale or offset is in double precision.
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

// Nothing if the array has none of the attributes. One that can't be used keeps the field from being unpacked, but the
// others still tell whether files differ.
std::optional<Scaling> ReadScaling(FileSet& set, const Column& column, Field& field, bool& needs_double) {
  const Node node{column.file, nullptr, column.array};
  std::optional<Scaling> scaling;
  for (const absl::string_view name : {"scale_factor", "add_offset", "_FillValue", "missing_value"}) {
    const std::optional<Node> attribute = node.Attribute(name);
    if (!attribute) continue;
    if (!scaling) scaling.emplace();
    if (!ApplyAttribute(set, *attribute, name, *scaling, needs_double).ok() && field.unpack_problem.empty()) {
      field.unpack_problem = absl::StrCat(Describe(column), ": its ", name,
                                          " is not a number, so it can't be unpacked; mend that attribute");
    }
  }
  const bool is_signed = field.dtype >= DType::kInt8 && field.dtype <= DType::kInt64;
  if (is_signed && absl::EqualsIgnoreCase(TextAttribute(node, "_Unsigned"), "true")) {
    if (!scaling) scaling.emplace();
    scaling->wrap = std::ldexp(1, 8 * static_cast<int>(DTypeSize(field.dtype)));
    for (double& fill : scaling->fills) fill += fill < 0 ? scaling->wrap : 0;
  }
  if (scaling) {
    std::sort(scaling->fills.begin(), scaling->fills.end());
    scaling->fills.erase(std::unique(scaling->fills.begin(), scaling->fills.end()), scaling->fills.end());
  }
  return scaling;
}

const char* FirstDifference(const Scaling& a, const Scaling& b) {
  if (a.scale != b.scale) return "scale_factor";
  if (a.offset != b.offset) return "add_offset";
  if (a.wrap != b.wrap) return "_Unsigned";
  return a.fills != b.fills ? "_FillValue" : nullptr;
}

}  // namespace

void ReadScalings(FileSet& set, Field& field) {
  if (!IsReal(field.dtype) || field.is_variable_row) {
    field.unpack_problem =
        absl::StrCat("the field ", Quoted(field.name), " does not hold plain numbers; do not unpack it");
    return;
  }
  bool needs_double = DTypeSize(field.dtype) > 2 && field.dtype != DType::kFloat32;
  for (size_t i = 0; i < field.columns.size(); ++i) {
    if (field.columns[i].member == nullptr || field.columns[i].array->attributes.count == 0) continue;
    if (std::optional<Scaling> scaling = ReadScaling(set, field.columns[i], field, needs_double)) {
      field.scalings.resize(field.columns.size());
      field.scalings[i] = *std::move(scaling);
    }
  }
  field.unpacked_dtype = needs_double ? DType::kFloat64 : DType::kFloat32;

  std::optional<size_t> first;
  for (size_t i = 0; i < field.scalings.size() && field.scaling_conflict.empty(); ++i) {
    if (field.RowCount(i) == 0) continue;
    if (!first) first = i;
    if (const char* attribute = FirstDifference(field.scalings[*first], field.scalings[i])) {
      field.scaling_conflict =
          absl::StrCat(Describe(field.columns[i]), " has another ", attribute, " than ",
                       Describe(field.columns[*first]), ", so their stored numbers mean different ",
                       "things; ask for --unpack ", Printable(field.name), ", or set unpack = true");
    }
  }
}

}  // namespace shardfeed::server
