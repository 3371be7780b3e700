#include "server/format/helper_protocol.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "server/base/posix_io.h"

namespace shardfeed::server {
namespace {

struct Header {
  uint64_t kind;
  uint64_t size;
};

// A header, and room for one descriptor beside it.
struct Envelope {
  Envelope() {
    message.msg_iov = &vector;
    message.msg_iovlen = 1;
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
  }
  Envelope(const Envelope&) = delete;

  Header header{};
  iovec vector{&header, sizeof(header)};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{};
};

template <typename Call>
ssize_t Uninterrupted(Call call) {
  ssize_t result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

bool SendMessage(int socket, MessageKind kind, absl::string_view body, int descriptor) {
  Envelope envelope;
  envelope.header = {static_cast<uint64_t>(kind), body.size()};
  if (descriptor >= 0) {
    cmsghdr* control = CMSG_FIRSTHDR(&envelope.message);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof(int));
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof(int));
  } else {
    envelope.message.msg_controllen = 0;
  }
  if (Uninterrupted([&] { return sendmsg(socket, &envelope.message, MSG_NOSIGNAL); }) != sizeof(Header)) return false;
  while (!body.empty()) {
    const ssize_t sent = Uninterrupted([&] { return send(socket, body.data(), body.size(), MSG_NOSIGNAL); });
    if (sent <= 0) return false;
    body.remove_prefix(sent);
  }
  return true;
}

std::optional<Message> ReceiveMessage(int socket, uint64_t limit) {
  Envelope envelope;
  const ssize_t size =
      Uninterrupted([&] { return recvmsg(socket, &envelope.message, MSG_WAITALL | MSG_CMSG_CLOEXEC); });
  if (size != sizeof(Header)) return std::nullopt;
  Message message{static_cast<MessageKind>(envelope.header.kind), "", Descriptor()};
  message.descriptor_lost = (envelope.message.msg_flags & MSG_CTRUNC) != 0;
  if (const cmsghdr* control = CMSG_FIRSTHDR(&envelope.message); control != nullptr && !message.descriptor_lost) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(control), sizeof(int));
    message.descriptor = Descriptor(descriptor);
  }
  if (envelope.header.size > limit) return std::nullopt;
  message.body.resize(envelope.header.size);
  if (!ReadAll(socket, std::as_writable_bytes(std::span(message.body)))) return std::nullopt;
  return message;
}

}  // namespace shardfeed::server
