// Messages between two processes on a blocking stream socket: a 64-bit kind, a 64-bit size, that many bytes, and
// on a Unix one perhaps a descriptor. One thread sends at a time, and one receives.
#ifndef SHARDFEED_COMMON_MESSAGE_SOCKET_H_
#define SHARDFEED_COMMON_MESSAGE_SOCKET_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "common/handle.h"

namespace shardfeed {

template <typename Kind>
struct Message {
  Kind kind;
  std::string body;
  Descriptor descriptor;
  bool descriptor_lost = false;  // One was sent, but the receiver has too many open.
};

bool SendUntypedMessage(int socket, uint64_t kind, absl::string_view body, int descriptor);
std::optional<Message<uint64_t>> ReceiveUntypedMessage(int socket, uint64_t limit);

// False if the peer has gone.
template <typename Kind>
bool SendMessage(int socket, Kind kind, absl::string_view body, int descriptor = -1) {
  return SendUntypedMessage(socket, static_cast<uint64_t>(kind), body, descriptor);
}

// Nothing if the peer has gone, or sends a body larger than `limit`.
template <typename Kind>
std::optional<Message<Kind>> ReceiveMessage(int socket, uint64_t limit) {
  std::optional<Message<uint64_t>> message = ReceiveUntypedMessage(socket, limit);
  if (!message) return std::nullopt;
  return Message<Kind>{static_cast<Kind>(message->kind), std::move(message->body), std::move(message->descriptor),
                       message->descriptor_lost};
}

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_MESSAGE_SOCKET_H_
