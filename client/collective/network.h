// The addresses and TCP sockets that ranks reach each other by.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_NETWORK_H_
#define SHARDFEED_CLIENT_COLLECTIVE_NETWORK_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/address.h"
#include "common/handle.h"

namespace shardfeed {

// The numeric address from which this host would reach that one. Nothing is sent.
std::optional<std::string> LocalAddressTowards(const std::string& host);

struct Listener {
  Descriptor socket;
  Address address;
};

// On a port that the kernel picks. Accepting does not block.
absl::StatusOr<Listener> ListenOn(const std::string& host);

absl::StatusOr<Descriptor> ConnectTo(const Address& address, std::chrono::milliseconds timeout);

// Sends at once, and gives up on a message that stalls halfway.
void TuneForPulses(int socket);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_NETWORK_H_
