#ifndef SHARDFEED_SERVER_FORMAT_TAR_TAR_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_TAR_TAR_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

const Format& TarFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TAR_TAR_FORMAT_H_
