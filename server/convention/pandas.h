#ifndef SHARDFEED_SERVER_CONVENTION_PANDAS_H_
#define SHARDFEED_SERVER_CONVENTION_PANDAS_H_

#include "server/convention/convention.h"

namespace shardfeed::server {

// pandas' fixed and table formats, and PyTables, which writes both.
const Convention& PandasConvention();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_PANDAS_H_
