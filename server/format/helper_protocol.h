// What the daemon and a helper say to each other over a socket.
//
// The daemon sends one request at a time. The helper answers with any number of kOpen and kProgress, and then kDone or
// kFailed. The daemon answers each kOpen with kOpened, and a descriptor if the helper may have the file.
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

// The daemon's own program becomes a helper when this is its only argument, and the socket is its standard input.
inline constexpr absl::string_view kHelperArgument = "--hdf5-helper";

enum class MessageKind : uint32_t {
  kIndex,           // HelperRequest; done with a FileIndex.
  kReadElements,    // HelperRequest; done with the elements.
  kReadHeapValues,  // HelperRequest; done with a vector of strings.
  kOpen,            // A file's name.
  kOpened,          // Not empty if the file holds elements, so that it is a failure if libhdf5 gives up on it.
  kProgress,        // The number of items dealt with since the last.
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

using HelperMessage = Message<MessageKind>;

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HELPER_PROTOCOL_H_
