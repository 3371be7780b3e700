#ifndef SHARDFEED_TESTS_SUPPORT_MEMORY_SOURCE_H_
#define SHARDFEED_TESTS_SUPPORT_MEMORY_SOURCE_H_

#include <algorithm>
#include <string>

#include "common/status.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// A file that is a string.
class MemorySource : public ByteSource {
 public:
  explicit MemorySource(std::string bytes, std::string name = "/memory")
      : name_(std::move(name)), bytes_(std::move(bytes)) {}

  const std::string& name() const override { return name_; }
  uint64_t size() const override { return bytes_.size(); }
  std::string version() const override { return "1"; }
  absl::Status CheckUnchanged(std::chrono::steady_clock::time_point) const override { return absl::OkStatus(); }

  absl::Status Read(std::span<const ByteRange> ranges) const override {
    for (const ByteRange& range : ranges) {
      if (range.offset > size() || range.out.size() > size() - range.offset) return PastTheEnd(range.offset);
      std::copy_n(reinterpret_cast<const std::byte*>(bytes_.data()) + range.offset, range.out.size(),
                  range.out.begin());
    }
    return absl::OkStatus();
  }

 private:
  const std::string name_;
  const std::string bytes_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_SUPPORT_MEMORY_SOURCE_H_
