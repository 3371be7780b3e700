#ifndef SHARDFEED_SERVER_FORMAT_ARROW_ARROW_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_ARROW_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

// Arrow's files, which Feather's are too, and its streams.
const Format& ArrowFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_ARROW_FORMAT_H_
