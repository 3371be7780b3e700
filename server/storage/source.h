#ifndef SHARDFEED_SERVER_STORAGE_SOURCE_H_
#define SHARDFEED_SERVER_STORAGE_SOURCE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/handle.h"

namespace shardfeed::server {

// Bytes to read, and where they go.
struct ByteRange {
  uint64_t offset;
  std::span<std::byte> out;
};

// One version of a file, read by range. Every error names the file. Thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  // An absolute path.
  virtual const std::string& name() const = 0;
  virtual uint64_t size() const = 0;

  // Differs whenever the contents might. For cache keys.
  virtual std::string version() const = 0;

  // Succeeds only if all the bytes are of this version. Ranges in rising order may be merged into fewer reads.
  virtual absl::Status Read(std::span<const ByteRange> ranges) const = 0;

  // Fails if the name now stands for another version. A check made after `since` is not repeated.
  virtual absl::Status CheckUnchanged(std::chrono::steady_clock::time_point since) const = 0;

  // A descriptor to lend to a helper.
  virtual absl::StatusOr<std::shared_ptr<const Descriptor>> Open() const = 0;

  absl::Status ReadAt(uint64_t offset, std::span<std::byte> out) const {
    const ByteRange range{offset, out};
    return Read({&range, 1});
  }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_SOURCE_H_
