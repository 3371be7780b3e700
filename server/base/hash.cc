#include "server/base/hash.h"

#include <xxhash.h>

namespace shardfeed::server {

StableHash& StableHash::AddBytes(std::span<const std::byte> bytes) {
  value_ = XXH64(bytes.data(), bytes.size(), value_);
  return *this;
}

}  // namespace shardfeed::server
