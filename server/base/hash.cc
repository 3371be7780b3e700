#include "server/base/hash.h"

#include <xxhash.h>

namespace shardfeed::server {

StableHash& StableHash::AddBytes(std::span<const std::byte> bytes) {
  value_ = XXH64(bytes.data(), bytes.size(), value_);
  return *this;
}

StreamHash::StreamHash() : state_(XXH64_createState(), [](XXH64_state_t* state) { XXH64_freeState(state); }) {
  XXH64_reset(state_.get(), 0);
}

void StreamHash::Add(absl::string_view bytes) { XXH64_update(state_.get(), bytes.data(), bytes.size()); }

uint64_t StreamHash::value() const { return XXH64_digest(state_.get()); }

}  // namespace shardfeed::server
