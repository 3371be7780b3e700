#ifndef SHARDFEED_SERVER_FORMAT_TAR_TAR_SCANNER_H_
#define SHARDFEED_SERVER_FORMAT_TAR_TAR_SCANNER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

struct TarMember {
  std::string name;
  bool is_file = true;  // Or else it is a link, a device or the like. Folders are passed over.
  ByteSpan bytes;
};

// Finds the members of a tar archive, in its ustar, GNU or PAX form, from its bytes in order. Errors give the cause and
// the way out.
class TarScanner {
 public:
  class Visitor {
   public:
    virtual ~Visitor() = default;
    virtual bool WantsContents(const TarMember& member) = 0;
    virtual absl::Status Add(const TarMember& member, absl::string_view contents) = 0;
  };

  explicit TarScanner(Visitor& visitor) : visitor_(visitor) {}

  // The bytes before this one need not be given.
  uint64_t wanted_offset() const { return wanted_.offset + held_.size(); }

  // `offset` is at most wanted_offset().
  absl::Status Add(uint64_t offset, absl::string_view bytes);

  absl::Status Finish(uint64_t size) const;

 private:
  static constexpr uint64_t kBlock = 512;

  enum class Expecting : uint8_t { kHeader, kLongName, kPaxRecords, kContents };

  absl::Status TakeHeld();
  absl::Status TakeHeader(absl::string_view header);
  absl::Status TakePaxRecords(absl::string_view records);
  void Expect(Expecting what, ByteSpan bytes);
  absl::Status BadHeader() const;

  Visitor& visitor_;
  Expecting expecting_ = Expecting::kHeader;
  ByteSpan wanted_{0, kBlock};
  std::string held_;  // Its first bytes.
  uint64_t next_header_ = 0;
  std::optional<uint64_t> end_mark_;  // Where the zeros begin.

  // What extended headers have said of the next member.
  std::optional<std::string> long_name_;
  std::optional<uint64_t> long_size_;
  TarMember member_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TAR_TAR_SCANNER_H_
