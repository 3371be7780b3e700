#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_SPARE_PAGES_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_SPARE_PAGES_H_

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "server/storage/byte_source.h"

namespace shardfeed::server {

// The latest fetched bytes that the disk cache could not take. Thread-safe.
class SparePages {
 public:
  explicit SparePages(uint64_t limit) : limit_(limit) {}

  uint64_t limit() const { return limit_; }

  void Keep(uint64_t file, uint64_t offset, std::string&& bytes);

  // Each takes out of `missing` what it holds. Read also fills that in.
  void Read(uint64_t file, std::vector<ByteRange>& missing) const;
  void FindMissing(uint64_t file, std::vector<ByteSpan>& missing) const;

 private:
  using Key = std::pair<uint64_t, uint64_t>;  // The file and the offset.

  // Calls visit(part, its bytes or null) for the parts of `span` in turn.
  template <typename Visit>
  void Split(uint64_t file, ByteSpan span, Visit visit) const;

  const uint64_t limit_;
  mutable std::mutex mutex_;
  std::map<Key, std::string> kept_;
  std::deque<Key> oldest_first_;
  uint64_t bytes_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_SPARE_PAGES_H_
