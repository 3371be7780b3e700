#ifndef SHARDFEED_SERVER_CONVENTION_NWB_H_
#define SHARDFEED_SERVER_CONVENTION_NWB_H_

#include "server/convention/convention.h"

namespace shardfeed::server {

// Neurodata Without Borders: time series in physical units, and tables with ragged columns.
const Convention& NwbConvention();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_NWB_H_
