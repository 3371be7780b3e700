#ifndef SHARDFEED_COMMON_UNIX_SOCKET_H_
#define SHARDFEED_COMMON_UNIX_SOCKET_H_

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <optional>

#include "absl/strings/string_view.h"

namespace shardfeed {

// A Unix socket's name, as bind and connect take it.
class SocketName {
 public:
  // A path, or a zero byte and an abstract name. Nothing if it is empty or too long.
  static std::optional<SocketName> Of(absl::string_view name) {
    SocketName result;
    if (name.empty() || name.size() >= sizeof(result.address_.sun_path)) return std::nullopt;
    result.size_ = offsetof(sockaddr_un, sun_path) + name.copy(result.address_.sun_path, name.size());
    return result;
  }

  // Each sets errno if it fails.
  bool Bind(int socket) const { return bind(socket, address(), size_) == 0; }
  bool Connect(int socket) const { return connect(socket, address(), size_) == 0; }

 private:
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_ = 0;
};

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_UNIX_SOCKET_H_
