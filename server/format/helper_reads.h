#ifndef SHARDFEED_SERVER_FORMAT_HELPER_READS_H_
#define SHARDFEED_SERVER_FORMAT_HELPER_READS_H_

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>

#include "absl/status/statusor.h"
#include "server/format/helper_protocol.h"
#include "server/storage/byte_source.h"
#include "server/storage/range_set.h"

namespace shardfeed::server {

// Reads a remote file for a helper, for one request. A library asks for a little at a time and waits for each, so this
// fetches ahead: the further, the more often a part of the file has been asked for. One thread at a time.
class HelperReads {
 public:
  absl::StatusOr<std::string> Read(const ByteSource& source, const HelperRead& read);
  void Hint(const ByteSource& source, const HelperRead& hint);

 private:
  void Want(const ByteSource& source, ByteSpan bytes, RangeSet& ranges);
  void Send(RangeSet& ranges);

  std::unordered_set<uint64_t> wanted_blocks_;
  std::map<uint64_t, int> misses_;  // By region.
  Tickets tickets_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HELPER_READS_H_
