#ifndef SHARDFEED_SERVER_CONVENTION_NETCDF_H_
#define SHARDFEED_SERVER_CONVENTION_NETCDF_H_

#include "server/convention/convention.h"

namespace shardfeed::server {

// netCDF-4 and xarray: named dimensions with coordinates, and the CF conventions' packing, missing values and times.
const Convention& NetcdfConvention();

// scale_factor, add_offset, _Unsigned and the declared missing values alone.
void AddPacking(const Site& site, const Member& member, Scaling& scaling);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_NETCDF_H_
