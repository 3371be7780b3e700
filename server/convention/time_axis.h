#ifndef SHARDFEED_SERVER_CONVENTION_TIME_AXIS_H_
#define SHARDFEED_SERVER_CONVENTION_TIME_AXIS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

// How numbers stand for dates: as so many units since an origin, in one of the CF conventions' calendars.
class TimeAxis {
 public:
  // From "hours since 2020-01-01". Nothing for other units, and for months and years, which have no one length.
  static std::optional<TimeAxis> OfUnits(absl::string_view units, absl::string_view calendar);
  // From numpy's name of a unit, such as "ns".
  static std::optional<TimeAxis> Since1970(absl::string_view unit);

  // The numbers from `first` up to `end`.
  struct Period {
    long double first;
    long double end;
  };
  // All of a year, a month, a day and so on: "2015", "2015-03-01" or "2015-03-01 06:00". Nothing if it is no date.
  std::optional<Period> PeriodOf(absl::string_view date) const;

  // Equal for those whose dates can be compared.
  absl::string_view days() const;

  // One of its numbers is number * ScaleTo + OffsetTo in `other`, which has the same days().
  double ScaleTo(const TimeAxis& other) const { return static_cast<double>(unit_ / other.unit_); }
  double OffsetTo(const TimeAxis& other) const { return static_cast<double>((origin_ - other.origin_) / other.unit_); }

  enum class Calendar : uint8_t { kMixed, kGregorian, kJulian, kNoLeap, kAllLeap, k360 };

 private:
  Calendar calendar_ = Calendar::kGregorian;
  long double unit_ = 1;  // Both in seconds.
  long double origin_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_TIME_AXIS_H_
