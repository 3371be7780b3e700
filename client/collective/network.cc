#include "client/collective/network.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <memory>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using Resolved = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// Sets errno if it gives null.
Resolved Resolve(const std::string& host, uint16_t port, int kind) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = kind};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found) != 0) errno = EADDRNOTAVAIL;
  return {found, freeaddrinfo};
}

Descriptor SocketFor(const addrinfo& address) {
  return Descriptor(socket(address.ai_family, address.ai_socktype | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

std::optional<Address> OwnAddress(const Descriptor& socket) {
  sockaddr_storage name{};
  socklen_t size = sizeof(name);
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size) != 0 ||
      getnameinfo(reinterpret_cast<sockaddr*>(&name), size, host, sizeof(host), port, sizeof(port),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return std::nullopt;
  }
  return Address{.host = host, .port = static_cast<uint16_t>(ParseCount(port).value_or(0))};
}

}  // namespace

std::optional<std::string> LocalAddressTowards(const std::string& host) {
  const Resolved found = Resolve(host, 1, SOCK_DGRAM);
  std::optional<std::string> result;
  for (const addrinfo* each = found.get(); each != nullptr; each = each->ai_next) {
    const Descriptor socket = SocketFor(*each);
    const std::optional<Address> own =
        connect(socket.get(), each->ai_addr, each->ai_addrlen) == 0 ? OwnAddress(socket) : std::nullopt;
    // Gloo needs one family on all ranks, and every host that has IPv6 is likely to have IPv4 too.
    if (own && each->ai_family == AF_INET) return own->host;
    if (own && !result) result = own->host;
  }
  return result;
}

absl::StatusOr<Listener> ListenOn(const std::string& host) {
  if (const Resolved found = Resolve(host, 0, SOCK_STREAM)) {
    Descriptor socket = SocketFor(*found);
    if (bind(socket.get(), found->ai_addr, found->ai_addrlen) == 0 && listen(socket.get(), SOMAXCONN) == 0) {
      if (const std::optional<Address> own = OwnAddress(socket)) return Listener{std::move(socket), *own};
    }
  }
  const int error = errno;
  return FailedPrecondition("can't listen on ", Quoted(host), ": ", ErrnoText(error),
                            "; set SHARDFEED_HOST to an address of this host");
}

absl::StatusOr<Descriptor> ConnectTo(const Address& address, std::chrono::milliseconds timeout) {
  const Resolved found = Resolve(address.host, address.port, SOCK_STREAM);
  Descriptor socket = found == nullptr ? Descriptor() : SocketFor(*found);
  int error = !socket.valid() || connect(socket.get(), found->ai_addr, found->ai_addrlen) != 0 ? errno : 0;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (pollfd ready{socket.get(), POLLOUT}; error == EINPROGRESS;) {
    socklen_t size = sizeof(error);
    if (poll(&ready, 1, 100) > 0) {
      getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    } else if (std::chrono::steady_clock::now() >= deadline) {
      error = ETIMEDOUT;
    }
  }
  if (error != 0) return absl::UnavailableError(ErrnoText(error));
  const int non_blocking = 0;
  ioctl(socket.get(), FIONBIO, &non_blocking);
  return socket;
}

void TuneForPulses(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  const timeval patience{2, 0};
  for (const int wait : {SO_RCVTIMEO, SO_SNDTIMEO}) setsockopt(socket, SOL_SOCKET, wait, &patience, sizeof(patience));
}

}  // namespace shardfeed
