#include "server/rpc/rendezvous_service.h"

#include <algorithm>
#include <thread>

#include "common/status.h"
#include "common/text.h"
#include "server/plan/schedule.h"

namespace shardfeed::server {
namespace {

using Members = std::map<uint32_t, std::shared_ptr<const v1::JoinRequest>>;

constexpr std::chrono::milliseconds kPoll(50);
constexpr uint64_t kLongestWaitMilliseconds = 86'400'000;
constexpr uint64_t kGreatestAgeMilliseconds = 1000 * kLongestWaitMilliseconds;

// A caller that stands in another's way may be one whose end is on its way here.
constexpr std::chrono::seconds kPatienceWithConflict(1);

// torchrun gives up a node after 15 silent seconds, of which 5 may have passed before it started its ranks.
constexpr std::chrono::seconds kLongestLaunch(10);

absl::Status Outdated(const v1::JoinRequest& request) {
  return absl::AbortedError(absl::StrCat("rank ", request.rank(),
                                         " is of an earlier attempt, since others were started ", "over ",
                                         kLongestLaunch.count(), " seconds after it; let it end"));
}

absl::Status Validate(const v1::JoinRequest& request) {
  constexpr size_t kLongestName = 256;
  SF_RETURN_IF_ERROR((Sharding{request.rank(), request.world_size()}.Validate()));
  if (std::max({request.job().size(), request.run().size(), request.settings().size(), request.machine().size()}) >
      kLongestName) {
    return InvalidArgument("the job's name, run id, settings or machine is over ", kLongestName,
                           " bytes long; shorten it");
  }
  if (request.offers().empty() || static_cast<uint32_t>(request.offers_size()) == request.world_size()) {
    return absl::OkStatus();
  }
  return InvalidArgument("there are ", request.offers_size(), " offers; give none, or one for each rank");
}

absl::Status CheckFits(const v1::JoinRequest& ours, const Members& members) {
  const v1::JoinRequest& theirs = *members.begin()->second;
  const auto differs = [&](absl::string_view own, absl::string_view other) {
    return FailedPrecondition("rank ", ours.rank(), " has ", own, " but rank ", theirs.rank(), ", on ",
                              Quoted(theirs.machine()), ", has ", other,
                              "; give every rank the same, or give a separate group its own job name");
  };
  if (ours.world_size() != theirs.world_size()) {
    return differs(absl::StrCat("world size ", ours.world_size()), absl::StrCat(theirs.world_size()));
  }
  if (ours.settings() != theirs.settings()) return differs(ours.settings(), theirs.settings());
  const auto same = members.find(ours.rank());
  if (same == members.end() || same->second->caller() == ours.caller()) return absl::OkStatus();
  return FailedPrecondition("rank ", ours.rank(), " has already joined, from ", Quoted(same->second->machine()),
                            "; give each process its own rank, and end any that an earlier run has left");
}

absl::Status CheckReachable(const Members& members) {
  const auto is_apart = [&](const auto& entry) {
    return entry.second->machine() != members.begin()->second->machine();
  };
  if (std::none_of(members.begin(), members.end(), is_apart)) return absl::OkStatus();
  for (const auto& [rank, member] : members) {
    if (!member->is_on_loopback()) continue;
    return FailedPrecondition("rank ", rank, ", on ", Quoted(member->machine()),
                              ", listens on loopback, which the other hosts can't reach; ",
                              "set SHARDFEED_HOST there to that host's address");
  }
  return absl::OkStatus();
}

absl::Status NameMissing(const v1::JoinRequest& request, const Members& members) {
  std::vector<uint64_t> missing;
  for (uint32_t rank = 0; rank < request.world_size(); ++rank) {
    if (!members.contains(rank)) missing.push_back(rank);
  }
  return absl::DeadlineExceededError(absl::StrCat(FormatRanks(missing), " of ", request.world_size(),
                                                  " did not join in time; check that all ranks have started, ",
                                                  "with the same job name, run id and SHARDFEED_RENDEZVOUS"));
}

void Fill(const Members& members, const v1::JoinRequest& request, v1::JoinResponse& response) {
  response.set_leader(members.at(0)->leader());
  for (const auto& [rank, member] : members) {
    response.add_offers(member->offers().empty() ? "" : member->offers(static_cast<int>(request.rank())));
    if (rank < request.rank() && member->machine() == request.machine()) {
      response.set_local_rank(response.local_rank() + 1);
    }
  }
}

}  // namespace

grpc::Status RendezvousService::Join(grpc::ServerContext* context, const v1::JoinRequest* request,
                                     v1::JoinResponse* response) {
  const std::string group = absl::StrCat(request->job().empty() ? "the unnamed job" : "job " + Quoted(request->job()),
                                         request->run().empty() ? "" : ", run " + Quoted(request->run()));
  return gate_.Serve(*context, [&](const Caller& caller) {
    const uint64_t most = shares_.limits().joining_ranks;
    const absl::Status status =
        ++joining_ <= most ? Answer(*context, {caller.token, request->job(), request->run()}, *request, *response)
                           : ResourceExhausted("the daemon is at its limit of ", CountOf(most, "waiting rank"),
                                               "; try again, or raise limits.joining_ranks");
    --joining_;
    return About(group, status);
  });
}

absl::Status RendezvousService::Answer(grpc::ServerContext& context, const Key& key, const v1::JoinRequest& request,
                                       v1::JoinResponse& response) {
  SF_RETURN_IF_ERROR(Validate(request));
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline =
      start + std::chrono::milliseconds(std::min(request.timeout_milliseconds(), kLongestWaitMilliseconds));
  const auto member = std::make_shared<const v1::JoinRequest>(request);
  std::optional<Clock::time_point> launched;
  if (request.has_age_milliseconds()) {
    launched = start - std::chrono::milliseconds(std::min(request.age_milliseconds(), kGreatestAgeMilliseconds));
  }
  absl::StatusOr<std::shared_ptr<Forming>> entered = Enter(key, context, member, launched);
  for (; absl::IsFailedPrecondition(entered.status()) && Clock::now() < start + kPatienceWithConflict;
       entered = Enter(key, context, member, launched)) {
    std::this_thread::sleep_for(kPoll);
  }
  SF_RETURN_IF_ERROR(entered.status());
  Forming& group = **entered;

  std::unique_lock lock(mutex_);
  while (!group.ended.wait_for(lock, kPoll, [&] { return group.end || group.IsOutdated(launched); })) {
    const auto place = group.members.find(request.rank());
    if (place == group.members.end() || place->second != member) {
      return absl::CancelledError("the caller has tried again");
    }
    if (context.IsCancelled()) {
      group.members.erase(place);
      if (group.members.empty()) End(key, group, absl::CancelledError("every caller has left"));
      return absl::CancelledError("the caller has left");
    }
    if (Clock::now() >= deadline) End(key, group, NameMissing(request, group.members));
  }
  if (group.IsOutdated(launched)) return Outdated(request);
  lock.unlock();
  if (group.end->ok()) Fill(group.members, request, response);
  return *group.end;
}

absl::StatusOr<std::shared_ptr<RendezvousService::Forming>> RendezvousService::Enter(
    const Key& key, const grpc::ServerContext& call, const std::shared_ptr<const v1::JoinRequest>& member,
    std::optional<Clock::time_point> launched) {
  std::lock_guard lock(mutex_);
  if (const uint64_t most = shares_.limits().groups; groups_.size() >= most && !groups_.contains(key)) {
    return ResourceExhausted("the daemon is at its limit of ", CountOf(most, "forming group"),
                             "; try again, or raise limits.groups");
  }
  std::shared_ptr<Forming> group = groups_.try_emplace(key, std::make_shared<Forming>()).first->second;
  if (group->IsOutdated(launched)) return Outdated(*member);
  if (launched > group->last_launch) {
    group->last_launch = *launched;
    for (const auto& [rank, time] : group->launched) {
      if (group->IsOutdated(time)) group->members.erase(rank);
    }
  }
  if (!group->members.empty()) SF_RETURN_IF_ERROR(CheckFits(*member, group->members));
  group->launched[member->rank()] = launched;
  group->members[member->rank()] = member;
  group->calls[member->rank()] = &call;
  // A caller that has just died may not have noticed that yet, and must not make the group whole.
  if (group->members.size() == member->world_size()) {
    std::erase_if(group->members, [&](const auto& entry) {
      return entry.second != member && group->calls.at(entry.first)->IsCancelled();
    });
  }
  if (group->members.size() == member->world_size()) End(key, *group, CheckReachable(group->members));
  return group;
}

bool RendezvousService::Forming::IsOutdated(std::optional<Clock::time_point> launch) const {
  return launch && *launch + kLongestLaunch < last_launch;
}

// The same key then forms the job's next group.
void RendezvousService::End(const Key& key, Forming& group, absl::Status status) {
  group.end = std::move(status);
  group.ended.notify_all();
  groups_.erase(key);
}

}  // namespace shardfeed::server
