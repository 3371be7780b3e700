#include "server/dataset/field/scaling.h"

#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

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
    if (std::optional<Scaling> scaling = ReadScaling(set, field.columns[i], field.unpack_problem, needs_double)) {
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
