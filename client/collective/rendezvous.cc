#include "client/collective/rendezvous.h"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "absl/strings/ascii.h"
#include "client/collective/network.h"
#include "client/launch/launcher.h"
#include "client/replicas/connection.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "shardfeed/v1/rendezvous.grpc.pb.h"

namespace shardfeed {
namespace {

constexpr uint64_t kMostRanks = 1 << 20;

std::string DefaultRendezvous() {
  if (std::string own = Variable("SHARDFEED_RENDEZVOUS"); !own.empty()) return own;
  const std::string servers = Variable("SHARDFEED_SERVER");
  return servers.empty() ? kDefaultAddress
                         : std::string(absl::StripAsciiWhitespace(servers.substr(0, servers.find(','))));
}

// A job on one host stays on loopback. On several, each host's own daemon may be there, but not the master too.
std::string DefaultHost(const Address& rendezvous, const Launch& launch, uint64_t world_size) {
  std::vector<std::string> targets;
  if (world_size > 1 && launch.local_world_size != world_size) targets = {rendezvous.host, Variable("MASTER_ADDR")};
  if (launch.spans_hosts) targets.push_back(MachineName());
  for (const std::string& target : targets) {
    const std::optional<std::string> own = target.empty() ? std::nullopt : LocalAddressTowards(target);
    if (own && !IsLoopback(*own)) return *own;
  }
  return "127.0.0.1";
}

absl::Status Validate(const GroupOptions& options) {
  if (*options.rank >= *options.world_size || *options.world_size > kMostRanks) {
    return InvalidArgument("rank ", *options.rank, " is out of range for world size ", *options.world_size,
                           "; give a rank below the world size, which is at most ", FormatCount(kMostRanks));
  }
  if (options.fusion_bytes < 4096 || options.fusion_bytes > uint64_t{1} << 32) {
    return InvalidArgument("fusion_bytes is ", options.fusion_bytes, "; give from 4 KiB to 4 GiB");
  }
  for (const std::chrono::milliseconds timeout :
       {options.join_timeout, options.call_timeout, options.heartbeat_timeout}) {
    if (timeout < std::chrono::milliseconds(100) || timeout > std::chrono::hours(24)) {
      return InvalidArgument("a timeout is ", timeout.count(), " ms; give from 100 ms to a day");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GroupOptions> CompleteOptions(GroupOptions options) {
  SF_ASSIGN_OR_RETURN(const Launch launch, ReadLaunch(options.rank, options.world_size));
  if (!options.local_rank) options.local_rank = launch.local_rank;
  if (!options.run_id) options.run_id = launch.run;
  options.rank = launch.rank;
  options.world_size = launch.world_size;
  SF_RETURN_IF_ERROR(Validate(options));

  if (options.rendezvous.empty()) options.rendezvous = DefaultRendezvous();
  const absl::StatusOr<Address> rendezvous = ParseAddress(options.rendezvous);
  if (!rendezvous.ok()) return About("the rendezvous", rendezvous.status());
  if (options.host.empty()) options.host = Variable("SHARDFEED_HOST");
  if (options.host.empty()) options.host = DefaultHost(*rendezvous, launch, *options.world_size);
  SF_ASSIGN_OR_RETURN(const Listener trial, ListenOn(options.host));
  options.host = trial.address.host;
  return options;
}

absl::StatusOr<Meeting> Meet(const GroupOptions& complete, const std::string& settings, const Meeting& own) {
  v1::JoinRequest request;
  request.set_job(ValidUtf8(complete.job));
  request.set_run(ValidUtf8(*complete.run_id));
  request.set_rank(*complete.rank);
  request.set_world_size(*complete.world_size);
  request.set_settings(settings);
  std::random_device random;
  request.set_caller(uint64_t{random()} << 32 | random());
  request.set_machine(ValidUtf8(MachineName()));
  request.set_is_on_loopback(IsLoopback(complete.host));
  request.mutable_offers()->Add(own.offers.begin(), own.offers.end());
  request.set_leader(own.leader);

  // It rides out a restart of the daemon for as long as it would have waited for the others.
  const auto deadline = std::chrono::system_clock::now() + complete.join_timeout;
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection,
                      Connection::Create({.server = complete.rendezvous,
                                          .connect_timeout = complete.connect_timeout,
                                          .retry_timeout = complete.join_timeout,
                                          .credentials = complete.credentials},
                                         true));
  v1::JoinResponse response;
  SF_RETURN_IF_ERROR(connection->Call([&](const Channel& channel) {
    const auto now = std::chrono::system_clock::now();
    request.set_timeout_milliseconds(
        std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, now) - now).count());
    if (const Launch launch = ReadLaunch(complete.rank, complete.world_size).value_or(Launch()); launch.age) {
      request.set_age_milliseconds(launch.age->count());
    }
    grpc::ClientContext context;
    channel.Authorize(context);
    context.set_deadline(std::max(deadline, now) + std::chrono::seconds(5));
    Outcome outcome = Outcome::Of(v1::Rendezvous::Stub(channel.grpc).Join(&context, request, &response), context);
    if (outcome.status.ok() || outcome.was_refused || std::chrono::system_clock::now() < deadline) return outcome;
    return Outcome{
        absl::DeadlineExceededError(absl::StrCat("the daemon at ", Printable(complete.rendezvous),
                                                 " did not answer in time; check it, or set SHARDFEED_RENDEZVOUS")),
        true};
  }));
  if (static_cast<uint64_t>(response.offers_size()) != *complete.world_size) {
    return absl::InternalError("the server's answer is malformed; check that it is a shardfeed daemon");
  }
  return Meeting{{response.offers().begin(), response.offers().end()}, response.leader(), response.local_rank()};
}

}  // namespace shardfeed
