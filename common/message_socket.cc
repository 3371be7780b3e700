#include "common/message_socket.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "common/posix_io.h"

namespace shardfeed {
namespace {

struct Header {
  uint64_t kind;
  uint64_t size;
};

// A header, a body, and room for one descriptor beside them.
struct Envelope {
  explicit Envelope(absl::string_view body = {}) {
    parts[1] = {const_cast<char*>(body.data()), body.size()};
    message.msg_iov = parts;
    message.msg_iovlen = 2;
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
  }
  Envelope(const Envelope&) = delete;

  Header header{};
  iovec parts[2] = {{&header, sizeof(header)}};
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

bool SendUntypedMessage(int socket, uint64_t kind, absl::string_view body, int descriptor) {
  Envelope envelope(body);
  envelope.header = {kind, body.size()};
  if (descriptor >= 0) {
    cmsghdr* control = CMSG_FIRSTHDR(&envelope.message);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof(int));
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof(int));
  } else {
    envelope.message.msg_controllen = 0;
  }
  const ssize_t first = Uninterrupted([&] { return sendmsg(socket, &envelope.message, MSG_NOSIGNAL); });
  if (first < static_cast<ssize_t>(sizeof(Header))) return false;
  for (body.remove_prefix(first - sizeof(Header)); !body.empty();) {
    const ssize_t sent = Uninterrupted([&] { return send(socket, body.data(), body.size(), MSG_NOSIGNAL); });
    if (sent <= 0) return false;
    body.remove_prefix(sent);
  }
  return true;
}

std::optional<Message<uint64_t>> ReceiveUntypedMessage(int socket, uint64_t limit) {
  Envelope envelope;
  const ssize_t size =
      Uninterrupted([&] { return recvmsg(socket, &envelope.message, MSG_WAITALL | MSG_CMSG_CLOEXEC); });
  if (size != sizeof(Header)) return std::nullopt;
  Message<uint64_t> message{envelope.header.kind, "", Descriptor()};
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

}  // namespace shardfeed
