#ifndef SHARDFEED_SERVER_STORAGE_KEY_STORE_H_
#define SHARDFEED_SERVER_STORAGE_KEY_STORE_H_

#include <memory>
#include <string>
#include <vector>

#include "server/storage/byte_source.h"
#include "server/storage/descriptor_pool.h"

namespace shardfeed::server {

// Files that are found by their keys, which are relative paths, without listing them. Errors name the place.
// Thread-safe.
class KeyStore {
 public:
  virtual ~KeyStore() = default;

  // The file as it is now, or as it lately was unless `afresh`. Null only if it is known not to exist.
  virtual absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& key, bool afresh) const = 0;

  // The names of those directly in a folder, whose key is empty or ends in '/'.
  virtual absl::StatusOr<std::vector<std::string>> FoldersIn(const std::string& folder) const = 0;
};

std::shared_ptr<const KeyStore> LocalKeyStore(std::string folder, DescriptorPool& descriptors);

// A folder that is opened as one file. It has no bytes of its own.
std::shared_ptr<const ByteSource> KeyStoreSource(std::string name, std::shared_ptr<const KeyStore> keys,
                                                 uint64_t prefetch_room);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_KEY_STORE_H_
