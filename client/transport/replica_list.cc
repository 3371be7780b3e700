#include "client/transport/replica_list.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

namespace shardfeed {
namespace {

std::set<std::string> AddressesOf(const std::string& host, int family, int flags = 0) {
  const addrinfo hints{.ai_flags = flags, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};
  std::set<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      addresses.emplace(text.data());
    }
  }
  freeaddrinfo(found);
  return addresses;
}

bool IsName(const Address& address) {
  return address.socket_path.empty() && AddressesOf(address.host, AF_UNSPEC, AI_NUMERICHOST).empty();
}

}  // namespace

std::vector<Replica> ResolveReplicas(const std::vector<Address>& addresses) {
  std::set<Replica> replicas;
  for (const Address& address : addresses) {
    std::set<std::string> hosts;
    for (const int family : {AF_INET, AF_INET6}) {
      if (hosts.size() < 2 && IsName(address)) hosts = AddressesOf(address.host, family);
    }
    // One of each family is one host, and gRPC tries both.
    if (hosts.size() < 2) hosts = {address.host};
    for (const std::string& host : hosts) {
      replicas.insert({GrpcTarget({address.socket_path, host, address.port}), address.host});
    }
  }
  return {replicas.begin(), replicas.end()};
}

bool MayBeSeveral(const std::vector<Address>& addresses) { return addresses.size() > 1 || IsName(addresses[0]); }

size_t PreferredReplica(uint64_t rank, uint64_t world_size, uint64_t lanes, const std::string& job, size_t replicas) {
  uint32_t hash = 2166136261U;  // FNV-1a, so that ranks on any machine agree.
  for (const char letter : job) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  world_size = std::max<uint64_t>(world_size, 1);
  const uint64_t groups = std::gcd(world_size, lanes);
  return ((groups < replicas ? rank : rank / (world_size / groups)) + hash) % replicas;
}

}  // namespace shardfeed
