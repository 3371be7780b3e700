#ifndef SHARDFEED_SERVER_DATASET_DERIVED_COORDINATES_H_
#define SHARDFEED_SERVER_DATASET_DERIVED_COORDINATES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/convention/convention.h"

namespace shardfeed::server {

// The numbers from `least` to `most`.
struct Interval {
  bool Contains(long double number) const { return least <= number && number <= most; }

  long double least;
  long double most;
};

// One for each value that is listed, or else one for the bounds. With `time`, they are dates. With `is_single`, numbers
// are rounded as float32 would have them.
absl::StatusOr<std::vector<Interval>> IntervalsOf(const CoordinateChoice& choice, const std::optional<TimeAxis>& time,
                                                  bool is_single);

// The indexes of the coordinates that are chosen: in the order of a list, or else as stored. Errors name the array.
absl::StatusOr<Pick> PickCoordinates(const Site& coordinates, const CoordinateChoice& choice);

std::string ToString(const CoordinateChoice::Value& value);
std::string ToString(const CoordinateChoice& choice);  // Equal only for equal ones.

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DERIVED_COORDINATES_H_
