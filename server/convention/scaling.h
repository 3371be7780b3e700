#ifndef SHARDFEED_SERVER_CONVENTION_SCALING_H_
#define SHARDFEED_SERVER_CONVENTION_SCALING_H_

#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

// What numpy and pandas store for a time that is missing.
inline constexpr double kNotATime = -0x1p63;

// How an array's stored numbers stand for its values.
struct Scaling {
  // Turns stored numbers of the type `stored` into values, and those that are missing into NaN.
  void Apply(DType stored, std::span<double> numbers) const;

  // The same, from one type to another. An error gives the value that does not fit.
  absl::Status Unpack(DType from, std::span<const std::byte> in, DType to, std::byte* out) const;

  bool operator==(const Scaling&) const = default;

  double scale = 1;
  double offset = 0;
  double wrap = 0;            // Added to negative numbers, if they are marked _Unsigned.
  std::vector<double> fills;  // As declared.

  // Missing too, though files that differ in these still mean the same by their numbers.
  std::vector<double> default_fills;
  double least = -HUGE_VAL;
  double most = HUGE_VAL;

  bool needs_double = false;
  std::string problem;  // If not empty, why it can't be unpacked. The rest still tells whether files differ.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_SCALING_H_
