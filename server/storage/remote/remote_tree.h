#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_TREE_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_TREE_H_

#include <memory>

#include "server/storage/file_resources.h"
#include "server/storage/folder_listing.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

// The path of `root` ends in '/'.
std::unique_ptr<FolderTree> RemoteTree(std::shared_ptr<StoreClient> store, Url root, FileResources& resources);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_TREE_H_
