#ifndef SHARDFEED_SERVER_STORAGE_HUB_SPLITS_H_
#define SHARDFEED_SERVER_STORAGE_HUB_SPLITS_H_

#include <vector>

#include "server/storage/listing.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

// As Store::FindDataset: the files of the configuration and the split that the settings name, or else of the default
// ones, as Hugging Face's `datasets` finds them. The path of `root` ends in '/'.
absl::StatusOr<std::vector<RemoteEntry>> FindSplit(StoreClient& client, const Url& root, const FolderRule& rule);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HUB_SPLITS_H_
