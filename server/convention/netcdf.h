#ifndef SHARDFEED_SERVER_CONVENTION_NETCDF_H_
#define SHARDFEED_SERVER_CONVENTION_NETCDF_H_

#include <optional>
#include <string>
#include <vector>

#include "server/format/column_reads.h"

namespace shardfeed::server {

// How an array's stored numbers stand for its values, by netCDF's conventions.
struct Scaling {
  double scale = 1;
  double offset = 0;
  double wrap = 0;  // Added to negative numbers, if they are marked _Unsigned.
  std::vector<double> fills;
};

// Nothing if the array has none of the attributes. One that can't be used sets `problem`, but the others still tell
// whether files differ. `needs_double` is set if a scale or an offset is in double precision.
std::optional<Scaling> ReadScaling(FileSet& set, const Column& column, std::string& problem, bool& needs_double);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_NETCDF_H_
