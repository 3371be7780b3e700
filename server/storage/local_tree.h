#ifndef SHARDFEED_SERVER_STORAGE_LOCAL_TREE_H_
#define SHARDFEED_SERVER_STORAGE_LOCAL_TREE_H_

#include <memory>
#include <string>

#include "server/storage/descriptor_pool.h"
#include "server/storage/folder_listing.h"

namespace shardfeed::server {

// `root` is absolute, and ends in '/'. Links are followed. `pool` outlives the tree.
std::unique_ptr<FolderTree> LocalTree(std::string root, DescriptorPool& pool);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_LOCAL_TREE_H_
