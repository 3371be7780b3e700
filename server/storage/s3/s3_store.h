#ifndef SHARDFEED_SERVER_STORAGE_S3_S3_STORE_H_
#define SHARDFEED_SERVER_STORAGE_S3_S3_STORE_H_

#include "server/storage/stores.h"

namespace shardfeed::server {

// S3, and the stores that speak its protocol.
StoreKind S3Kind();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_S3_STORE_H_
