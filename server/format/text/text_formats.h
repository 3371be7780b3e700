#ifndef SHARDFEED_SERVER_FORMAT_TEXT_TEXT_FORMATS_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_TEXT_FORMATS_H_

#include "server/format/format.h"

namespace shardfeed::server {

const Format& JsonLinesFormat();
const Format& CsvFormat();
const Format& TsvFormat();
const Format& LinesFormat();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_TEXT_FORMATS_H_
