#ifndef SHARDFEED_SERVER_STORAGE_DESCRIPTOR_POOL_H_
#define SHARDFEED_SERVER_STORAGE_DESCRIPTOR_POOL_H_

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "common/handle.h"
#include "server/base/histogram.h"
#include "server/storage/mapped_file.h"

namespace shardfeed::server {

// Keeps the most recently used files open, so that a dataset may have more files than the process has descriptors.
// Thread-safe.
class DescriptorPool {
 public:
  explicit DescriptorPool(size_t capacity, uint64_t mapped_bytes = 0) : mappings(mapped_bytes), capacity_(capacity) {}

  // Raises the process's limit on descriptors as far as it goes, and returns the share of it that files may have.
  static size_t RaiseProcessLimit();

  // Null if `owner` has none in the pool. A descriptor stays open while it is held.
  std::shared_ptr<const Descriptor> Find(const void* owner);
  std::shared_ptr<const Descriptor> Insert(const void* owner, Descriptor descriptor);
  void Erase(const void* owner);

  Histogram reads;       // Of its files.
  MappingPool mappings;  // One of its descriptors takes its mapping with it when it closes.

 private:
  using Entries = std::list<std::pair<const void*, std::shared_ptr<const Descriptor>>>;

  const size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  // The least recently used first.
  std::unordered_map<const void*, Entries::iterator> places_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_DESCRIPTOR_POOL_H_
