#ifndef SHARDFEED_COMMON_ADDRESS_H_
#define SHARDFEED_COMMON_ADDRESS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardfeed {

inline constexpr char kDefaultAddress[] = "127.0.0.1:50551";

// A Unix socket's path, or else a host and a port.
struct Address {
  std::string socket_path;
  std::string host;  // Without brackets.
  uint16_t port = 0;
};

// "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
absl::StatusOr<Address> ParseAddress(absl::string_view text);

inline bool IsLoopback(const std::string& numeric_host) {
  return numeric_host.starts_with("127.") || numeric_host == "::1";
}

// The same as gRPC takes it.
std::string GrpcTarget(const Address& address);

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_ADDRESS_H_
