#include "server/storage/descriptor_pool.h"

#include <sys/resource.h>

#include <algorithm>

namespace shardfeed::server {

size_t DescriptorPool::RaiseProcessLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return std::clamp<rlim_t>(limit.rlim_cur / 2, 1, 65536);
}

std::shared_ptr<const Descriptor> DescriptorPool::Find(const void* owner) {
  std::lock_guard lock(mutex_);
  const auto found = places_.find(owner);
  if (found == places_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->second;
}

std::shared_ptr<const Descriptor> DescriptorPool::Insert(const void* owner, Descriptor descriptor) {
  std::shared_ptr<const Descriptor> shared(new Descriptor(std::move(descriptor)), [this](const Descriptor* last) {
    mappings.Erase(*last);
    delete last;
  });
  Entries closing;  // After the lock is released: closing can block on a network file system.
  std::lock_guard lock(mutex_);
  if (!places_.contains(owner)) places_[owner] = entries_.emplace(entries_.end(), owner, shared);
  if (entries_.size() > capacity_) {
    places_.erase(entries_.front().first);
    closing.splice(closing.end(), entries_, entries_.begin());
  }
  return shared;
}

void DescriptorPool::Erase(const void* owner) {
  Entries closing;
  std::lock_guard lock(mutex_);
  if (const auto place = places_.extract(owner)) closing.splice(closing.end(), entries_, place.mapped());
}

}  // namespace shardfeed::server
