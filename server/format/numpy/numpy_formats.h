// Files that are one array: numpy's, and bare numbers.
#ifndef SHARDFEED_SERVER_FORMAT_NUMPY_NUMPY_FORMATS_H_
#define SHARDFEED_SERVER_FORMAT_NUMPY_NUMPY_FORMATS_H_

#include "server/format/format.h"

namespace shardfeed::server {

const Format& NpyFormat();
const Format& RawFormat();
const Format& NpzFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_NUMPY_NUMPY_FORMATS_H_
