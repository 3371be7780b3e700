#include "server/rpc/listen_address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <memory>

#include "common/address.h"
#include "common/handle.h"
#include "common/status.h"
#include "common/text.h"
#include "common/unix_socket.h"

namespace shardfeed::server {
namespace {

absl::Status CannotListen(const std::string& address, absl::string_view cause) {
  return FailedPrecondition("can't listen on ", Printable(address), ": ", cause,
                            "; choose another address with --listen");
}

absl::Status InUse(const std::string& address) {
  return FailedPrecondition(
      "can't listen on ", Printable(address),
      ": the address is already in use; stop the program that has it, or choose another with --listen");
}

absl::Status CheckUnixSocket(const std::string& address, const std::string& path) {
  struct stat info {};
  if (lstat(path.c_str(), &info) == 0) {
    if (!S_ISSOCK(info.st_mode)) return CannotListen(address, "it exists and is not a socket");
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (SocketName::Of(path)->Connect(probe.get()) || errno == EAGAIN) return InUse(address);
  }
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  return access(folder.c_str(), W_OK) == 0 ? absl::OkStatus() : CannotListen(address, ErrnoText(errno));
}

}  // namespace

absl::Status CheckListenAddress(const std::string& address) {
  SF_ASSIGN_OR_RETURN(const Address parsed, ParseAddress(address));
  if (!parsed.socket_path.empty()) return CheckUnixSocket(address, parsed.socket_path);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(parsed.host.c_str(), absl::StrCat(parsed.port).c_str(), &hints, &found);
      error != 0) {
    return CannotListen(address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  bool any_is_free = false;
  int last_error = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    const Descriptor probe(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int reuse = 1;
    const bool is_free = probe.valid() &&
                         setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) == 0 &&
                         bind(probe.get(), each->ai_addr, each->ai_addrlen) == 0;
    if (!is_free) last_error = errno;
    if (last_error == EADDRINUSE) return InUse(address);
    any_is_free |= is_free;
  }
  return any_is_free ? absl::OkStatus() : CannotListen(address, ErrnoText(last_error));
}

}  // namespace shardfeed::server
