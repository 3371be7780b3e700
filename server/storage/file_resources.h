#ifndef SHARDFEED_SERVER_STORAGE_FILE_RESOURCES_H_
#define SHARDFEED_SERVER_STORAGE_FILE_RESOURCES_H_

#include <filesystem>
#include <mutex>

#include "server/base/machine.h"
#include "server/base/store_threads.h"
#include "server/storage/descriptor_pool.h"
#include "server/storage/remote/network.h"

namespace shardfeed::server {

// What the files of all datasets share. Thread-safe, and must outlive them.
class FileResources {
 public:
  // `cache_folder` may be empty. `buffer_bytes` is as for Network, and `mapped_bytes` as for MappingPool.
  FileResources(size_t open_files, const std::filesystem::path& cache_folder, uint64_t cache_bytes,
                uint64_t buffer_bytes, uint64_t mapped_bytes = 0)
      : descriptors(open_files - open_files / 4, mapped_bytes),
        disk(cache_folder.empty() ? cache_folder : cache_folder / "data", cache_bytes, open_files / 4),
        network(disk, cache_folder, buffer_bytes) {}

  // Expands compressed files, one for each core. Each store's have a queue of their own.
  FetchQueue& ExpansionsOf(const ByteSource& file) { return expansions_.Of(OriginOf(file.name())); }

  // For jobs that wait for a store's fetches in order to ask for more. Each counts as one byte.
  FetchQueue& LookupsOf(const ByteSource& file) { return lookups_.Of(OriginOf(file.name())); }

  DescriptorPool descriptors;
  DiskCache disk;
  Network network;
  StoreThreads store_threads;
  std::mutex long_record;  // Held while a very long record is indexed, so that memory has only one.

 private:
  FetchQueues expansions_{UsableCores()};
  FetchQueues lookups_{FetchQueue::kMostInFlight};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_FILE_RESOURCES_H_
