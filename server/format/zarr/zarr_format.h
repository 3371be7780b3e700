#ifndef SHARDFEED_SERVER_FORMAT_ZARR_ZARR_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_ZARR_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

// Versions 2 and 3, as a folder or a zip archive.
const Format& ZarrFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_ZARR_FORMAT_H_
