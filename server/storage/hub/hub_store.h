#ifndef SHARDFEED_SERVER_STORAGE_HUB_HUB_STORE_H_
#define SHARDFEED_SERVER_STORAGE_HUB_HUB_STORE_H_

#include "server/storage/stores.h"

namespace shardfeed::server {

// Datasets on the Hugging Face Hub, each read at one commit.
StoreKind HubKind();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HUB_HUB_STORE_H_
