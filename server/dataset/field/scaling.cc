#include "server/dataset/field/scaling.h"

#include "common/status.h"
#include "common/text.h"
#include "server/convention/convention.h"
#include "server/convention/netcdf.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

const char* FirstDifference(const Scaling& a, const Scaling& b) {
  if (a.scale != b.scale) return "scale_factor or conversion";
  if (a.offset != b.offset) return "add_offset or offset";
  if (a.wrap != b.wrap) return "_Unsigned";
  return a.fills != b.fills ? "_FillValue" : nullptr;
}

std::string ConflictIn(const Field& field) {
  std::optional<size_t> first;
  for (size_t i = 0; i < field.scalings.size(); ++i) {
    if (field.RowCount(i) == 0) continue;
    if (!first) first = i;
    if (const char* attribute = FirstDifference(field.scalings[*first], field.scalings[i])) {
      return absl::StrCat(Describe(field.columns[i]), " has another ", attribute, " than ",
                          Describe(field.columns[*first]),
                          ", so their stored numbers mean different things; ask for --unpack ", Printable(field.name),
                          ", or set unpack = true");
    }
  }
  return "";
}

// Returns whether that changes anything.
bool CountTimeFrom(const TimeAxis& wanted, const TimeAxis& own, Scaling& scaling) {
  if (own.days() != wanted.days() || (own.ScaleTo(wanted) == 1 && own.OffsetTo(wanted) == 0)) return false;
  scaling.scale *= own.ScaleTo(wanted);
  scaling.offset = scaling.offset * own.ScaleTo(wanted) + own.OffsetTo(wanted);
  scaling.needs_double = true;
  return true;
}

}  // namespace

void ReadScalings(const FieldContext& context, const FieldSites& sites, Field& field) {
  if (!IsReal(field.dtype) || field.is_variable_row) {
    field.unpack_problem =
        absl::StrCat("the field ", Quoted(field.name), " does not hold plain numbers; do not unpack it");
    return;
  }
  bool needs_double = DTypeSize(field.dtype) > 2 && field.dtype != DType::kFloat32;
  bool is_converted = false;  // By more than its packing.
  for (size_t i = 0; i < field.columns.size(); ++i) {
    const Column& column = field.columns[i];
    const std::optional<Site> site = column.member == nullptr ? std::nullopt : sites.At(i);
    if (!site) continue;
    Scaling scaling;
    context.dataset.conventions ? Conventions().AddScaling(*site, *column.member, scaling)
                                : AddPacking(*site, *column.member, scaling);
    is_converted |= context.dataset.conventions && scaling.scale != 1 && !site->Has("scale_factor");
    is_converted |= context.dataset.conventions && scaling.offset != 0 && !site->Has("add_offset");
    if (const std::optional<TimeAxis> time = field.RowCount(i) > 0 ? Conventions().TimeAxisOf(*site) : std::nullopt) {
      if (!field.time) field.time = time;
      field.unpack |= context.dataset.conventions && CountTimeFrom(*field.time, *time, scaling);
    }
    if (scaling == Scaling()) continue;
    needs_double |= scaling.needs_double;
    if (!scaling.problem.empty() && field.unpack_problem.empty()) {
      field.unpack_problem = absl::StrCat(Describe(column), ": ", scaling.problem);
    }
    field.scalings.resize(field.columns.size());
    field.scalings[i] = std::move(scaling);
  }
  field.unpacked_dtype = needs_double ? DType::kFloat64 : DType::kFloat32;
  field.scaling_conflict = ConflictIn(field);
  if (is_converted && !field.scaling_conflict.empty()) {
    field.scaling_conflict += ", or for those numbers set conventions = false";
  }
}

}  // namespace shardfeed::server
