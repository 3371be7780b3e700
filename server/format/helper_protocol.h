// What the daemon and a helper say to each other over a socket.
//
// The daemon sends one request at a time. The helper answers with any number of kOpen, kRead, kHint and kProgress, and
// then kDone or kFailed. The daemon answers each kOpen with kOpened, and each kRead with kBytes.
#ifndef SHARDFEED_SERVER_FORMAT_HELPER_PROTOCOL_H_
#define SHARDFEED_SERVER_FORMAT_HELPER_PROTOCOL_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/string_view.h"
#include "common/message_socket.h"
#include "server/format/projection.h"

namespace shardfeed::server {

enum class MessageKind : uint32_t {
  kIndex,           // HelperRequest; done with an index.
  kReadElements,    // HelperRequest; done with the elements.
  kReadHeapValues,  // HelperRequest; done with a vector of strings.
  kOpen,            // A file's name.
  kOpened,          // OpenedFile, with a descriptor if it has one; empty if the helper may not have the file.
  kRead,            // HelperRead, with one offset.
  kBytes,
  kHint,      // HelperRead, of what is about to be read.
  kProgress,  // The number of items dealt with since the last.
  kDone,
  kFailed,  // The cause and the way out.
};

struct HelperRequest {
  std::string file;
  std::string version;
  uint64_t work_bytes = 0;  // The time and memory limits grow with it.
  uint64_t object = 0;
  std::vector<Runs> selection;   // Rising and disjoint along each dimension.
  std::vector<uint64_t> places;  // In the elements that a helper reads, a reference is its own offset in the array.
  uint64_t unit_size = 0;        // Of the numbers that the references point to; 0 for strings.

  auto Fields() { return std::tie(file, version, work_bytes, object, selection, places, unit_size); }
};

struct OpenedFile {
  bool holds_elements = false;  // Then it is a failure if libhdf5 gives up on it.
  bool is_relayed = false;      // It has no descriptor, and is read by kRead.
  uint64_t size = 0;
  auto Fields() { return std::tie(holds_elements, is_relayed, size); }
};

// Small reads are of whole blocks of this size.
inline constexpr uint64_t kHelperBlock = 16 << 10;

struct HelperRead {
  std::string file;
  std::vector<uint64_t> offsets;
  uint64_t size = 0;  // At each.
  auto Fields() { return std::tie(file, offsets, size); }
};

using HelperMessage = Message<MessageKind>;

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HELPER_PROTOCOL_H_
