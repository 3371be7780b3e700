#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_CONTENT_ENCODING_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_CONTENT_ENCODING_H_

#include <memory>
#include <optional>

#include "server/storage/file_resources.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

// Whether an object was stored with a Content-Encoding that compresses it. If `info` does not say, the store is asked,
// but only about one that starts as a compressed file does.
absl::StatusOr<bool> IsEncoded(StoreClient& store, const Url& url, const ObjectInfo& info, const ByteSource& stored);

// What was uploaded, from the stored bytes of such an object. It is read through once for its size, unless that is
// given or has been cached, and is expanded into the disk cache when it is read.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenDecoded(FileResources& resources,
                                                              const std::shared_ptr<const ByteSource>& stored,
                                                              std::optional<uint64_t> size = std::nullopt);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_CONTENT_ENCODING_H_
