#include "client/cli/rank_variables.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>
#include <random>

#include "absl/strings/str_format.h"
#include "common/address.h"
#include "common/handle.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

constexpr uint64_t kMostRanksOnNode = 1024;
constexpr uint64_t kMostNodes = 65536;
constexpr uint16_t kMasterPort = 29500;  // torchrun's.

absl::Status Validate(const LaunchOptions& options) {
  if (options.command.empty()) return InvalidArgument("there is nothing to run; give the ranks' command after --");
  if (options.ranks == 0 || options.ranks > kMostRanksOnNode) {
    return InvalidArgument("--ranks is ", options.ranks, "; give the ranks on this node, from 1 to ",
                           FormatCount(kMostRanksOnNode));
  }
  if (options.nodes == 0 || options.nodes > kMostNodes) {
    return InvalidArgument("--nodes is ", options.nodes, "; give from 1 to ", FormatCount(kMostNodes));
  }
  if (options.nodes > 1 && (!options.node_rank || options.master.empty())) {
    return InvalidArgument("there are ", options.nodes, " nodes; give each its --node-rank, and all the same --master");
  }
  if (options.node_rank.value_or(0) < options.nodes) return absl::OkStatus();
  return InvalidArgument("--node-rank ", *options.node_rank, " is out of range for ", CountOf(options.nodes, "node"),
                         "; count from 0, or raise --nodes");
}

absl::StatusOr<Address> MasterOf(const LaunchOptions& options) {
  if (!options.master.empty()) {
    absl::StatusOr<Address> address = ParseAddress(options.master);
    if (!address.ok()) address = ParseAddress(absl::StrCat(options.master, ":", kMasterPort));
    if (address.ok() && address->port != 0) return address;
    return InvalidArgument("--master: ", Quoted(options.master),
                           " is not an address; write node 0's HOST or HOST:PORT");
  }
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(name);
  if (bind(probe.get(), reinterpret_cast<sockaddr*>(&name), size) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&name), &size) != 0) {
    return FailedPrecondition("no port is free on loopback: ", ErrnoText(errno), "; give --master");
  }
  return Address{.host = "127.0.0.1", .port = ntohs(name.sin_port)};
}

Variables CommonVariables(const LaunchOptions& options, const Address& master) {
  const std::string node = absl::StrCat(options.node_rank.value_or(0));
  const std::string world_size = absl::StrCat(options.ranks * options.nodes);
  // Nodes can't agree on a random id.
  const std::string scheduled = IsSet("SLURM_JOB_ID") ? "slurm-" + Variable("SLURM_JOB_ID") : "none";
  const std::string run = options.nodes > 1 ? scheduled : absl::StrFormat("%08x", std::random_device()());
  Variables variables = {
      {"WORLD_SIZE", world_size},
      {"LOCAL_WORLD_SIZE", absl::StrCat(options.ranks)},
      {"GROUP_RANK", node},
      {"NODE_RANK", node},
      {"GROUP_WORLD_SIZE", absl::StrCat(options.nodes)},
      {"ROLE_NAME", "default"},
      {"ROLE_WORLD_SIZE", world_size},
      {"MASTER_ADDR", master.host},
      {"MASTER_PORT", absl::StrCat(master.port)},
      {"TORCHELASTIC_RUN_ID", options.run_id.empty() ? run : options.run_id},
      {"TORCHELASTIC_RESTART_COUNT", "0"},
      {"TORCHELASTIC_MAX_RESTARTS", "0"},
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},
  };
  if (!IsSet("PYTHONUNBUFFERED")) variables["PYTHONUNBUFFERED"] = "1";
  if (!IsSet("OMP_NUM_THREADS") && options.ranks > 1) variables["OMP_NUM_THREADS"] = "1";
  if (!options.server.empty()) variables["SHARDFEED_SERVER"] = options.server;
  if (!options.rendezvous.empty()) variables["SHARDFEED_RENDEZVOUS"] = options.rendezvous;
  // The wheel's trampoline has set these aside.
  for (const std::string name : {"LD_PRELOAD", "LD_AUDIT"}) {
    const std::string aside = "SHARDFEED_HOST_" + name;
    if (const char* value = std::getenv(aside.c_str())) variables.insert({{name, value}, {aside, std::nullopt}});
  }
  return variables;
}

}  // namespace

absl::StatusOr<std::vector<Variables>> RankVariables(const LaunchOptions& options) {
  SF_RETURN_IF_ERROR(Validate(options));
  SF_ASSIGN_OR_RETURN(const Address master, MasterOf(options));
  std::vector<Variables> all(options.ranks, CommonVariables(options, master));
  for (uint64_t local = 0; local < options.ranks; ++local) {
    const std::string rank = absl::StrCat(options.node_rank.value_or(0) * options.ranks + local);
    all[local].insert({{"RANK", rank}, {"ROLE_RANK", rank}, {"LOCAL_RANK", absl::StrCat(local)}});
  }
  return all;
}

}  // namespace shardfeed
