#ifndef SHARDFEED_SERVER_INSPECTION_DEEP_CHECK_H_
#define SHARDFEED_SERVER_INSPECTION_DEEP_CHECK_H_

#include "server/config/config.h"
#include "server/inspection/indexing.h"
#include "server/view/catalog.h"

namespace shardfeed::server {

// Reads every sample of each dataset that is served, and prints what is bad. Returns whether nothing is.
bool PrintDeepCheck(const Config& config, const Catalog& catalog, Indexing& indexing);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_INSPECTION_DEEP_CHECK_H_
