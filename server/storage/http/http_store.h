#ifndef SHARDFEED_SERVER_STORAGE_HTTP_HTTP_STORE_H_
#define SHARDFEED_SERVER_STORAGE_HTTP_HTTP_STORE_H_

#include "server/storage/stores.h"

namespace shardfeed::server {

// Any server that answers requests for ranges. Its folders are listed by their index pages.
StoreKind HttpKind();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HTTP_HTTP_STORE_H_
