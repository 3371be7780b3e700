#ifndef SHARDFEED_SERVER_FORMAT_HDF5_HDF5_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_HDF5_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

const Format& Hdf5Format();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_HDF5_FORMAT_H_
