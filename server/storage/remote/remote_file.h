#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_FILE_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_FILE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/byte_source.h"
#include "server/storage/remote/remote_object.h"

namespace shardfeed::server {

// That version of an object, as it is stored. It is read through the disk cache, and no byte is fetched
// while it is there or on its way.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenRemoteFile(const std::shared_ptr<StoreClient>& store,
                                                                 std::string name, const Url& url,
                                                                 const ObjectInfo& info);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_FILE_H_
