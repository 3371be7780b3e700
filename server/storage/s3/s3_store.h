#ifndef SHARDFEED_SERVER_STORAGE_S3_S3_STORE_H_
#define SHARDFEED_SERVER_STORAGE_S3_S3_STORE_H_

#include <memory>

#include "server/storage/remote/http_client.h"
#include "server/storage/remote/settings.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {

// S3, and the stores that speak its protocol.
std::unique_ptr<Store> MakeS3Store(const RemoteSettings& settings, HttpClient& client);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_S3_STORE_H_
