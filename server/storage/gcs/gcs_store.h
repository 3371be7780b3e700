#ifndef SHARDFEED_SERVER_STORAGE_GCS_GCS_STORE_H_
#define SHARDFEED_SERVER_STORAGE_GCS_GCS_STORE_H_

#include "server/storage/stores.h"

namespace shardfeed::server {

// Google Cloud Storage, through its JSON API.
StoreKind GcsKind();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_GCS_GCS_STORE_H_
