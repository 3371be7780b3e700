#ifndef SHARDFEED_SERVER_STORAGE_RANGE_SET_H_
#define SHARDFEED_SERVER_STORAGE_RANGE_SET_H_

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "server/storage/byte_source.h"

namespace shardfeed::server {

// Gathers what will be read from remote files, so that neighbours are fetched together. One thread at a time.
class RangeSet {
 public:
  // Does nothing for a local file.
  void Add(const ByteSource& source, ByteSpan bytes);

  // By file, in the order of their first mention.
  using Files = std::vector<std::pair<const ByteSource*, std::vector<ByteSpan>>>;
  const Files& Merged();

  // What has been added, with overlaps counted once.
  uint64_t Bytes();

  // Rounds everything out to multiples of `unit`.
  void Widen(uint64_t unit);

  // Prefetches as much as there is room for, and empties the list. Unless `due` is kDueNow it moves on with each byte,
  // so that one long list does not hold up the lists of others.
  void Send(Due& due, Tickets& tickets);
  Tickets SendNow();

 private:
  Files files_;
  std::unordered_map<const ByteSource*, size_t> places_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_RANGE_SET_H_
