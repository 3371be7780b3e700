#ifndef SHARDFEED_SERVER_FORMAT_FILES_FILES_FORMAT_H_
#define SHARDFEED_SERVER_FORMAT_FILES_FILES_FORMAT_H_

#include "server/format/format.h"

namespace shardfeed::server {

// A folder in which each file is a sample.
const Format& FilesFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FILES_FILES_FORMAT_H_
