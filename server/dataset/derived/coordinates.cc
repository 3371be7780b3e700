#include "server/dataset/derived/coordinates.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<Interval> IntervalOf(const CoordinateChoice::Value& value, const std::optional<TimeAxis>& time,
                                    bool is_single) {
  if (const double* number = std::get_if<double>(&value)) {
    if (time) {
      return InvalidArgument("it holds dates, and ", ToString(value),
                             " is a number; write a date in quotes, as in \"2015\"");
    }
    const double stored = is_single && std::abs(*number) < 0x1p128 ? static_cast<float>(*number) : *number;
    return Interval{stored, stored};
  }
  if (!time) {
    return InvalidArgument("it holds plain numbers, and ", Quoted(ToString(value)), " is text; write a number");
  }
  const std::optional<TimeAxis::Period> period = time->PeriodOf(std::get<std::string>(value));
  if (period) return Interval{period->first, period->end};
  return InvalidArgument(Quoted(ToString(value)),
                         " is no date in its calendar; write \"2015\", \"2015-03-01\" or \"2015-03-01 06:00\"");
}

absl::StatusOr<Pick> PickNames(const Column& column, const CoordinateChoice& choice) {
  SF_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadStrings(column));
  if (choice.values.empty()) {
    return InvalidArgument(Describe(column), ": it holds names, which have no range; list those wanted");
  }
  Pick pick;
  for (const CoordinateChoice::Value& value : choice.values) {
    pick.list.push_back(std::ranges::find(names, ToString(value)) - names.begin());
    if (pick.list.back() < std::ssize(names)) continue;
    return NotFound(Describe(column), ": it has no ", Quoted(ToString(value)), "; choose from ", QuotedList(names));
  }
  return pick;
}

// A slice if they are a run, since that is quicker to read.
Pick Simplified(Pick pick) {
  if (pick.list.empty()) return {.stop = 0};
  const auto is_apart = [](int64_t a, int64_t b) { return b != a + 1; };
  if (std::ranges::adjacent_find(pick.list, is_apart) != pick.list.end()) return pick;
  return {pick.list.front(), pick.list.back() + 1};
}

}  // namespace

absl::StatusOr<std::vector<Interval>> IntervalsOf(const CoordinateChoice& choice, const std::optional<TimeAxis>& time,
                                                  bool is_single) {
  std::vector<Interval> intervals;
  for (const CoordinateChoice::Value& value : choice.values) {
    SF_ASSIGN_OR_RETURN(intervals.emplace_back(), IntervalOf(value, time, is_single));
  }
  if (!intervals.empty()) return intervals;
  SF_ASSIGN_OR_RETURN(const Interval from,
                      choice.from ? IntervalOf(*choice.from, time, is_single) : Interval({-HUGE_VALL, -HUGE_VALL}));
  SF_ASSIGN_OR_RETURN(const Interval to,
                      choice.to ? IntervalOf(*choice.to, time, is_single) : Interval({HUGE_VALL, HUGE_VALL}));
  return std::vector<Interval>{{std::min(from.least, to.least), std::max(from.most, to.most)}};
}

absl::StatusOr<Pick> PickCoordinates(const Site& coordinates, const CoordinateChoice& choice) {
  SF_ASSIGN_OR_RETURN(const Column column,
                      FindColumn(*coordinates.set, coordinates.parent, coordinates.folder, coordinates.name));
  if (IsBlob(column.member->dtype)) return PickNames(column, choice);
  SF_ASSIGN_OR_RETURN(std::vector<double> numbers, ReadDoubles(column));
  Scaling scaling;
  Conventions().AddScaling(coordinates, *column.member, scaling);
  scaling.Apply(column.member->dtype, numbers);
  const std::optional<TimeAxis> time = Conventions().TimeAxisOf(coordinates);
  const auto intervals = IntervalsOf(choice, time, column.member->dtype == DType::kFloat32);
  SF_RETURN_IF_ERROR(About(Describe(column), intervals.status()));
  Pick pick;
  for (size_t i = 0; i < intervals->size(); ++i) {
    const size_t before = pick.list.size();
    for (size_t index = 0; index < numbers.size(); ++index) {
      if ((*intervals)[i].Contains(numbers[index])) pick.list.push_back(static_cast<int64_t>(index));
    }
    if (pick.list.size() > before || choice.values.empty() || time) continue;
    std::vector<std::string> known(numbers.size());
    std::ranges::transform(numbers, known.begin(), [](double number) { return ToString(number); });
    return NotFound(Describe(column), ": it has no ", ToString(choice.values[i]), "; choose from ", QuotedList(known));
  }
  return Simplified(std::move(pick));
}

std::string ToString(const CoordinateChoice::Value& value) {
  const double* number = std::get_if<double>(&value);
  return number != nullptr ? absl::StrFormat("%.15g", *number) : std::get<std::string>(value);
}

std::string ToString(const CoordinateChoice& choice) {
  std::string text = absl::StrCat(ToString(choice.from.value_or("")), "\n", ToString(choice.to.value_or("")));
  for (const CoordinateChoice::Value& value : choice.values) absl::StrAppend(&text, "\n", ToString(value));
  return text;
}

}  // namespace shardfeed::server
