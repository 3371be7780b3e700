#ifndef SHARDFEED_SERVER_BASE_WEAK_MAP_H_
#define SHARDFEED_SERVER_BASE_WEAK_MAP_H_

#include <bit>
#include <map>
#include <memory>

namespace shardfeed::server {

// The object that somebody still holds under `key`, or else a new one from `make`. Forgets those that nobody holds.
template <typename Key, typename Value, typename Make>
std::shared_ptr<Value> FindOrMake(std::map<Key, std::weak_ptr<Value>>& held, const Key& key, Make make) {
  if (const auto found = held.find(key); found != held.end()) {
    if (std::shared_ptr<Value> value = found->second.lock()) return value;
  }
  // Not every time, which would be quadratic.
  if (std::has_single_bit(held.size())) std::erase_if(held, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Value> value = make();
  held[key] = value;
  return value;
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_WEAK_MAP_H_
