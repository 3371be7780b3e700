#include "server/rpc/listen_address.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <memory>

#include "absl/strings/str_replace.h"
#include "common/address.h"
#include "common/handle.h"
#include "common/status.h"
#include "common/text.h"
#include "common/unix_socket.h"

namespace shardfeed::server {
namespace {

using Candidates = std::shared_ptr<const addrinfo>;

absl::StatusOr<Candidates> Resolve(const Address& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (error != 0) return NotFound(gai_strerror(error));
  return Candidates(found, freeaddrinfo);
}

// Errors give only the cause, as do the next one's.
absl::Status CheckUnixSocket(const std::string& path) {
  struct stat info {};
  if (lstat(path.c_str(), &info) == 0) {
    if (!S_ISSOCK(info.st_mode)) return FailedPrecondition("it exists and is not a socket");
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (SocketName::Of(path)->Connect(probe.get()) || errno == EAGAIN) return absl::AlreadyExistsError("");
  }
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  return access(folder.c_str(), W_OK) == 0 ? absl::OkStatus() : FailedPrecondition(ErrnoText(errno));
}

absl::Status CheckPort(const Address& address) {
  SF_ASSIGN_OR_RETURN(const Candidates found, Resolve(address));
  bool any_is_free = false;
  int last_error = 0;
  for (const addrinfo* each = found.get(); each != nullptr; each = each->ai_next) {
    const Descriptor probe(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int reuse = 1;
    const bool is_free = probe.valid() &&
                         setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) == 0 &&
                         bind(probe.get(), each->ai_addr, each->ai_addrlen) == 0;
    if (!is_free) last_error = errno;
    if (last_error == EADDRINUSE) return absl::AlreadyExistsError("");
    any_is_free |= is_free;
  }
  return any_is_free ? absl::OkStatus() : FailedPrecondition(ErrnoText(last_error));
}

bool IsLoopback(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) >> 24 == 127;
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

}  // namespace

absl::Status CheckListenAddress(const std::string& address, absl::string_view flag) {
  SF_ASSIGN_OR_RETURN(const Address parsed, ParseAddress(address));
  const absl::Status cause = parsed.socket_path.empty() ? CheckPort(parsed) : CheckUnixSocket(parsed.socket_path);
  if (cause.ok()) return absl::OkStatus();
  return FailedPrecondition("can't listen on ", Printable(address), ": ",
                            absl::IsAlreadyExists(cause)
                                ? "the address is already in use; stop the program that has it, or choose another"
                                : absl::StrCat(cause.message(), "; choose another address"),
                            " with ", flag);
}

bool IsPeerOnThisHost(const std::string& peer) {
  if (peer.starts_with("unix")) return true;
  const std::string address = absl::StrReplaceAll(peer, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}});
  const absl::StatusOr<Address> parsed = ParseAddress(address);
  if (!parsed.ok()) return false;
  if (shardfeed::IsLoopback(parsed->host)) return true;
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return false;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(interfaces, freeifaddrs);
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    char own[NI_MAXHOST] = {};
    if (each->ifa_addr == nullptr) continue;
    getnameinfo(each->ifa_addr, each->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6), own,
                sizeof(own), nullptr, 0, NI_NUMERICHOST);
    if (parsed->host == own) return true;
  }
  return false;
}

bool IsBeyondLoopback(const std::string& address) {
  const absl::StatusOr<Address> parsed = ParseAddress(address);
  if (!parsed.ok() || !parsed->socket_path.empty()) return false;
  const absl::StatusOr<Candidates> found = Resolve(*parsed);
  if (!found.ok()) return true;
  for (const addrinfo* each = found->get(); each != nullptr; each = each->ai_next) {
    if (!IsLoopback(*each->ai_addr)) return true;
  }
  return false;
}

}  // namespace shardfeed::server
