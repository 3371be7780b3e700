#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_NETWORK_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_NETWORK_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/time/clock.h"
#include "server/base/cache_folder.h"
#include "server/storage/disk_cache.h"
#include "server/storage/fetch_queue.h"
#include "server/storage/remote/http_client.h"
#include "server/storage/remote/spare_pages.h"

namespace shardfeed::server {

// What the remote files of all datasets share. Thread-safe, and must outlive them.
class Network {
 public:
  // `buffer_bytes` may be in flight from each server, and as many again are kept if the disk cache can't take them.
  Network(DiskCache& disk, std::filesystem::path cache_folder, uint64_t buffer_bytes)
      : disk(disk), notes(std::move(cache_folder)), spare(buffer_bytes), queues(buffer_bytes) {}

  // Half, since the rest is what was read last.
  uint64_t prefetch_room() const { return std::max(disk.room(), spare.limit()) / 2; }

  HttpClient client;
  DiskCache& disk;
  CacheFolder notes;  // For listings and other small things that stores have said.
  const absl::Time started = absl::Now();
  SparePages spare;
  std::atomic<uint64_t> bytes_read = 0;    // By those who use the files,
  std::atomic<uint64_t> bytes_missed = 0;  // and how many of them had to be waited for.
  std::atomic<bool> is_rechecking = false;
  std::atomic<bool> has_warned_of_disk = false;
  FetchQueues queues;  // Last, since its jobs use the rest.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_NETWORK_H_
