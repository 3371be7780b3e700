#ifndef SHARDFEED_SERVER_STORAGE_HTTP_HTTP_STORE_H_
#define SHARDFEED_SERVER_STORAGE_HTTP_HTTP_STORE_H_

#include <memory>

#include "server/storage/remote/http_client.h"
#include "server/storage/remote/settings.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {

// Any server that answers requests for ranges. Its folders are listed by their index pages.
std::unique_ptr<Store> MakeHttpStore(const RemoteSettings& settings, HttpClient& client);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HTTP_HTTP_STORE_H_
