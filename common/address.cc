#include "common/address.h"

#include <sys/un.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

absl::StatusOr<Address> ParseAddress(absl::string_view text) {
  if (absl::string_view path = text; absl::ConsumePrefix(&path, "unix:") && !path.empty()) {
    if (absl::StartsWith(path, "///")) path.remove_prefix(2);
    if (path.size() < sizeof(sockaddr_un::sun_path)) return Address{.socket_path = std::string(path)};
    return InvalidArgument(Quoted(text), " is too long for a socket; keep its path under ",
                           sizeof(sockaddr_un::sun_path), " bytes");
  }
  const size_t colon = text.rfind(':');
  absl::string_view host = text.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  const absl::StatusOr<uint64_t> port = ParseCount(colon == absl::string_view::npos ? "" : text.substr(colon + 1));
  if (!port.ok() || *port > UINT16_MAX || host.empty() ||
      host.find_first_of(bracketed ? "/ []" : "/ []:") != absl::string_view::npos) {
    return InvalidArgument(Quoted(text), " is not an address; write HOST:PORT, such as ", kDefaultAddress,
                           ", or unix:PATH");
  }
  return Address{.host = std::string(host), .port = static_cast<uint16_t>(*port)};
}

std::string GrpcTarget(const Address& address) {
  if (!address.socket_path.empty()) return "unix:" + address.socket_path;
  return absl::StrContains(address.host, ':') ? absl::StrCat("[", address.host, "]:", address.port)
                                              : absl::StrCat(address.host, ":", address.port);
}

}  // namespace shardfeed
