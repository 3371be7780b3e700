#ifndef SHARDFEED_SERVER_STORAGE_BYTE_SOURCE_H_
#define SHARDFEED_SERVER_STORAGE_BYTE_SOURCE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/handle.h"

namespace shardfeed::server {

class FolderSource;
class KeyStore;

// Consecutive bytes of a file.
struct ByteSpan {
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  auto operator<=>(const ByteSpan&) const = default;
};

// Bytes to read, and where they go.
struct ByteRange {
  uint64_t offset;
  std::span<std::byte> out;
};

// When prefetched bytes are wanted. The earliest are fetched first.
using Due = std::chrono::steady_clock::time_point;
inline constexpr Due kDueNow = Due::min();

// A prefetch that has not started is dropped with the last of its tickets.
using Tickets = std::vector<std::shared_ptr<const void>>;

// One version of a file, read by range. Every error names the file. Thread-safe.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // An absolute path, or a URL without its secrets.
  virtual const std::string& name() const = 0;
  virtual uint64_t size() const = 0;

  // Differs whenever the contents might. For cache keys.
  virtual std::string version() const = 0;

  // Succeeds only if all the bytes are of this version. Ranges in rising order may be merged into fewer reads.
  virtual absl::Status Read(std::span<const ByteRange> ranges) const = 0;

  // The same for rows that lie uncompressed, and so are read again in each epoch.
  virtual absl::Status ReadRows(std::span<const ByteRange> ranges) const { return Read(ranges); }

  // Says that these scattered rows are about to be read, so that a disk can look for them all at once.
  virtual void ExpectRows(std::span<const ByteRange> /*ranges*/) const {}

  // Fails if the name now stands for another version. A check made after `since` is not repeated. A remote file is
  // checked in the background, so it tells only what is known by now.
  virtual absl::Status CheckUnchanged(std::chrono::steady_clock::time_point since) const = 0;

  // Of a local file: when it was last written, in nanoseconds, and whether some process is known to be writing it.
  virtual std::optional<int64_t> modified() const { return std::nullopt; }
  virtual bool IsOpenForWriting() const { return false; }

  // Itself, if it is a folder.
  virtual const FolderSource* folder() const { return nullptr; }

  // Its files, if it is a folder whose files are found by key.
  virtual std::shared_ptr<const KeyStore> keys() const { return nullptr; }

  // A descriptor to lend to a helper. Null if the bytes can only be had through Read.
  virtual absl::StatusOr<std::shared_ptr<const Descriptor>> Open() const { return nullptr; }

  // How many prefetched bytes, of all files together, can wait to be read. 0 where reading takes no round trip.
  virtual uint64_t prefetch_room() const { return 0; }

  // Has these bytes fetched in the background. A failure shows when they are read.
  virtual void Prefetch(ByteSpan /*bytes*/, Due /*due*/, Tickets& /*tickets*/) const {}

  // Waits until these bytes, at most a few MiB, are in the disk cache.
  virtual absl::Status Await(ByteSpan bytes) const;

  virtual bool is_deferred_copy() const { return false; }

  // Of a copy that is made when it is needed: has it made in the background, and keeps it from eviction for as long as
  // the result lives. It fails if the disk cache has no room for that.
  virtual absl::StatusOr<std::shared_ptr<const void>> Keep() const { return nullptr; }

  absl::Status ReadAt(uint64_t offset, std::span<std::byte> out) const {
    const ByteRange range{offset, out};
    return Read({&range, 1});
  }

  // Up to `size` bytes from the start.
  absl::StatusOr<std::string> ReadHead(uint64_t size) const;

  // The error for a read that does not lie within the file.
  absl::Status PastTheEnd(uint64_t offset) const;
  absl::Status CheckWithin(std::span<const ByteRange> ranges) const;
};

// Appends a range, or lengthens the last if it goes on from that.
void AppendRange(const ByteRange& range, std::vector<ByteRange>& ranges);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_BYTE_SOURCE_H_
