#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_KEYS_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_KEYS_H_

#include <memory>

#include "server/storage/file_resources.h"
#include "server/storage/key_store.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

// The path of `root` ends in '/'.
std::shared_ptr<const KeyStore> RemoteKeyStore(std::shared_ptr<StoreClient> store, Url root, FileResources& resources);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_KEYS_H_
