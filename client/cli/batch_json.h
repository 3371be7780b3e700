#ifndef SHARDFEED_CLIENT_CLI_BATCH_JSON_H_
#define SHARDFEED_CLIENT_CLI_BATCH_JSON_H_

#include <string>

#include "shardfeed/batch.h"

namespace shardfeed {

// One line of JSON. `with_values` adds each field's bytes in base64, and for strings and blobs their sizes.
std::string BatchJson(const Batch& batch, bool with_values);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_BATCH_JSON_H_
