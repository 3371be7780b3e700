#ifndef SHARDFEED_SERVER_STORAGE_ZIP_H_
#define SHARDFEED_SERVER_STORAGE_ZIP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/storage/cached_copy.h"
#include "server/storage/key_store.h"

namespace shardfeed::server {

// A zip archive, whose members are read where they lie. Errors name it. Immutable.
class ZipArchive {
 public:
  struct Member {
    std::string name;
    uint64_t header_offset = 0;
    uint64_t stored_size = 0;
    uint64_t size = 0;
    uint32_t crc = 0;
    bool is_deflated = false;
  };

  static absl::StatusOr<ZipArchive> Open(std::shared_ptr<const ByteSource> source);

  // By name. Of several with one name, the last that was written.
  const std::vector<Member>& members() const { return members_; }

  // Where its stored bytes start.
  absl::StatusOr<uint64_t> OffsetOf(const Member& member) const;

  // Hands `sink` a member's contents, and checks them against their CRC if they are deflated.
  absl::Status Expand(const Member& member, ByteSink sink) const;

  // Its members whose names start with `prefix`, by the rest. One that is deflated is expanded into memory.
  std::shared_ptr<const KeyStore> IntoKeyStore(std::string prefix) &&;

 private:
  class Keys;

  absl::StatusOr<std::shared_ptr<const ByteSource>> OpenStored(const Member& member) const;

  std::shared_ptr<const ByteSource> source_;
  std::vector<Member> members_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_ZIP_H_
