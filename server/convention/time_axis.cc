#include "server/convention/time_axis.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"

namespace shardfeed::server {
namespace {

using Calendar = TimeAxis::Calendar;
constexpr long double kDay = 86'400;

template <typename T>
using Named = std::pair<absl::string_view, T>;  // Names between spaces.

constexpr auto kCalendars = std::to_array<Named<Calendar>>({{"standard gregorian ", Calendar::kMixed},
                                                            {"proleptic_gregorian", Calendar::kGregorian},
                                                            {"julian", Calendar::kJulian},
                                                            {"noleap 365_day", Calendar::kNoLeap},
                                                            {"all_leap 366_day", Calendar::kAllLeap},
                                                            {"360_day", Calendar::k360}});
constexpr auto kUnits = std::to_array<Named<long double>>({{"weeks week W", 7 * kDay},
                                                           {"days day d D", kDay},
                                                           {"hours hour hrs hr h", 3600},
                                                           {"minutes minute mins min m", 60},
                                                           {"seconds second secs sec s", 1},
                                                           {"milliseconds millisecond msec ms", 1e-3L},
                                                           {"microseconds microsecond us", 1e-6L},
                                                           {"nanoseconds nanosecond ns", 1e-9L}});

template <typename T, size_t kSize>
std::optional<T> LookUp(const std::array<Named<T>, kSize>& table, absl::string_view name) {
  for (const auto& [names, value] : table) {
    for (const absl::string_view each : absl::StrSplit(names, ' ')) {
      if (each == name) return value;
    }
  }
  return std::nullopt;
}

// From 1970 in the calendars of the real world. A month may be 13.
int64_t DayNumber(Calendar calendar, int64_t year, int64_t month, int64_t day) {
  constexpr std::array kBefore = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  year += (month - 1) / 12;
  month = (month - 1) % 12 + 1;
  const int64_t in_common_year = kBefore.at(month - 1) + day - 1;
  if (calendar == Calendar::kMixed) {
    calendar = std::tie(year, month, day) < std::tuple(1582, 10, 15) ? Calendar::kJulian : Calendar::kGregorian;
  }
  switch (calendar) {
    case Calendar::kJulian:
      return 365 * year + (year + 3) / 4 + in_common_year + (month > 2 && year % 4 == 0 ? 1 : 0) - 719'530;
    case Calendar::kNoLeap:
      return 365 * year + in_common_year;
    case Calendar::kAllLeap:
      return 366 * year + in_common_year + (month > 2 ? 1 : 0);
    case Calendar::k360:
      return 360 * year + 30 * (month - 1) + day - 1;
    default:
      return absl::CivilDay(year, month, day) - absl::CivilDay(1970, 1, 1);
  }
}

// Takes one of the marks, if there are any, and up to `most` digits.
bool TakeNumber(absl::string_view& text, absl::string_view marks, size_t most, int64_t& number) {
  const size_t first = marks.empty() ? 0 : 1;
  if (text.size() <= first || !absl::ascii_isdigit(text[first])) return false;
  if (first > 0 && marks.find(text[0]) == absl::string_view::npos) return false;
  size_t end = first;
  for (number = 0; end < std::min(text.size(), first + most) && absl::ascii_isdigit(text[end]); ++end) {
    number = 10 * number + text[end] - '0';
  }
  text.remove_prefix(end);
  return true;
}

// The seconds by which a clock is ahead. Nothing unless that is all of the text.
std::optional<int64_t> ZoneIn(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty() || text == "Z" || text == "UTC" || text == "GMT") return 0;
  const int64_t sign = text[0] == '-' ? -1 : 1;
  int64_t hours = 0;
  int64_t minutes = 0;
  if (!TakeNumber(text, absl::ascii_isdigit(text[0]) ? "" : "+-", 2, hours)) return std::nullopt;
  TakeNumber(text, text.substr(0, 1) == ":" ? ":" : "", 2, minutes);
  return text.empty() ? std::optional(sign * (3600 * hours + 60 * minutes)) : std::nullopt;
}

// In seconds.
std::optional<TimeAxis::Period> ParseDate(absl::string_view text, Calendar calendar) {
  constexpr auto kMarks = std::to_array<absl::string_view>({"", "-", "-", " T", ":", ":"});
  std::array<int64_t, 6> parts = {0, 1, 1, 0, 0, 0};
  size_t given = 0;
  text = absl::StripAsciiWhitespace(text);
  while (given < parts.size() && TakeNumber(text, kMarks.at(given), given == 0 ? 4 : 2, parts.at(given))) ++given;
  const auto [year, month, day, hour, minute, second] = parts;
  long double length = given <= 3 ? kDay : std::pow(60.0L, 6 - given);
  auto seconds = static_cast<long double>(3600 * hour + 60 * minute + second);
  if (int64_t fraction = 0, before = std::ssize(text); given == 6 && TakeNumber(text, ".", 9, fraction)) {
    length = std::pow(0.1L, before - std::ssize(text) - 1);
    seconds += static_cast<long double>(fraction) * length;
  }
  const std::optional<int64_t> zone =
      given > 3 || text.find_first_of("0123456789") == text.npos ? ZoneIn(text) : std::nullopt;
  if (given == 0 || !zone || month < 1 || month > 12 || day < 1 || hour > 24 || minute > 59 || second > 60) {
    return std::nullopt;
  }
  const int64_t number = DayNumber(calendar, year, month, day);
  const int64_t next_month = DayNumber(calendar, year, month + 1, 1);
  if (number >= next_month) return std::nullopt;
  if (given <= 2) {
    length *= static_cast<long double>((given == 1 ? DayNumber(calendar, year + 1, 1, 1) : next_month) - number);
  }
  const long double first = static_cast<long double>(number) * kDay + seconds - static_cast<long double>(*zone);
  return TimeAxis::Period{first, first + length};
}

}  // namespace

std::optional<TimeAxis> TimeAxis::OfUnits(absl::string_view units, absl::string_view calendar) {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(units, absl::MaxSplits(" since ", 1));
  const auto unit = LookUp(kUnits, absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first)));
  const std::optional<Calendar> known = LookUp(kCalendars, absl::AsciiStrToLower(calendar));
  const std::optional<Period> origin = unit && known ? ParseDate(parts.second, *known) : std::nullopt;
  if (!origin) return std::nullopt;
  TimeAxis axis;
  std::tie(axis.calendar_, axis.unit_, axis.origin_) = std::tie(*known, *unit, origin->first);
  return axis;
}

std::optional<TimeAxis> TimeAxis::Since1970(absl::string_view unit) {
  TimeAxis axis;
  axis.unit_ = LookUp(kUnits, unit).value_or(0);
  return axis.unit_ == 0 ? std::nullopt : std::optional(axis);
}

// A date that was stored as a fraction of a unit may have been rounded down, so both ends are a little early.
std::optional<TimeAxis::Period> TimeAxis::PeriodOf(absl::string_view date) const {
  const std::optional<Period> seconds = ParseDate(date, calendar_);
  if (!seconds) return std::nullopt;
  const long double slack = std::min({1e-4L, (seconds->end - seconds->first) / 2, unit_ / 2});
  return Period{(seconds->first - slack - origin_) / unit_, (seconds->end - slack - origin_) / unit_};
}

absl::string_view TimeAxis::days() const {
  const absl::string_view names =
      kCalendars.at(calendar_ <= Calendar::kJulian ? 0 : static_cast<size_t>(calendar_)).first;
  return names.substr(0, names.find(' '));
}

}  // namespace shardfeed::server
