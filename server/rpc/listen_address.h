#ifndef SHARDFEED_SERVER_RPC_LISTEN_ADDRESS_H_
#define SHARDFEED_SERVER_RPC_LISTEN_ADDRESS_H_

#include <string>

#include "absl/status/status.h"

namespace shardfeed::server {

// Checks that "HOST:PORT" or "unix:PATH" is well formed and free. gRPC gives no cause when it can't listen, settles for
// some of a host's addresses, and takes a Unix socket away from a daemon that is using it.
absl::Status CheckListenAddress(const std::string& address, absl::string_view flag = "--listen");

// Whether other hosts could reach such an address. A name that is unknown here is taken to be reachable.
bool IsBeyondLoopback(const std::string& address);

// `peer` is as gRPC gives it.
bool IsPeerOnThisHost(const std::string& peer);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_LISTEN_ADDRESS_H_
