// Which daemons there are, and which a rank prefers.
#ifndef SHARDFEED_CLIENT_TRANSPORT_REPLICA_LIST_H_
#define SHARDFEED_CLIENT_TRANSPORT_REPLICA_LIST_H_

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "common/address.h"

namespace shardfeed {

struct Replica {
  std::string target;  // For gRPC.
  std::string host;    // As the user named it. Empty for a Unix socket.

  auto operator<=>(const Replica&) const = default;
};

// Sorted, and each once. A name stands for several if it has several addresses of one family. It blocks.
std::vector<Replica> ResolveReplicas(const std::vector<Address>& addresses);

// Whether that could ever give more than one.
bool MayBeSeveral(const std::vector<Address>& addresses);

// Ranks that share lanes prefer one replica, so that no two replicas decode the same blocks.
size_t PreferredReplica(uint64_t rank, uint64_t world_size, uint64_t lanes, const std::string& job, size_t replicas);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_REPLICA_LIST_H_
