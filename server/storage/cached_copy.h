#ifndef SHARDFEED_SERVER_STORAGE_CACHED_COPY_H_
#define SHARDFEED_SERVER_STORAGE_CACHED_COPY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/storage/disk_cache.h"
#include "server/storage/fetch_queue.h"

namespace shardfeed::server {

// Takes a file's bytes in order. An `offset` of 0 starts over.
using ByteSink = absl::FunctionRef<absl::Status(uint64_t offset, absl::string_view bytes)>;

// A file that can only be had from its start to its end.
struct CopySpec {
  std::string name;
  std::string version;
  std::string reason;  // Why it needs a copy, such as "it is compressed".
  std::function<absl::Status(ByteSink)> produce;
  std::shared_ptr<const ByteSource> original;  // What to check for changes, or null.
};

// Writes the copy to the cache, and shows `watch` its bytes on the way. Having no room is an error. Whenever a page of
// the copy turns out to be lost or damaged, all of it is written again.
absl::StatusOr<std::shared_ptr<const ByteSource>> MakeCopy(DiskCache& cache, CopySpec spec, ByteSink watch);

// The same for a copy whose size is known, and which may be in the cache already. It only claims the room.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenCopy(DiskCache& cache, CopySpec spec, uint64_t size);

// A copy of known size that takes no room until it is read or kept, and may be evicted unless it is being kept. Each
// job that it adds to `queue` counts as one byte.
std::shared_ptr<const ByteSource> DeferCopy(DiskCache& cache, FetchQueue& queue, CopySpec spec, uint64_t size);

// Hands a whole source to `sink`, and fetches ahead of it.
absl::Status ReadThrough(const ByteSource& source, ByteSink sink);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_CACHED_COPY_H_
