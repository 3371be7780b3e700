#ifndef SHARDFEED_SERVER_FORMAT_ARROW_JSON_TEXT_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_JSON_TEXT_H_

#include <string>

#include "server/format/arrow/cell.h"

namespace shardfeed::server::columnar {

// Appends any value as compact JSON. Bytes are in base 64, times are integers, and a map whose keys are not strings is
// a list of pairs. NaN and the infinities are as Python writes them.
void AppendJson(Cell cell, std::string& out);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_JSON_TEXT_H_
