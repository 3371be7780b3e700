#include "client/replicas/run_version.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/small_file.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

using Deadline = std::chrono::system_clock::time_point;

Deadline PinDeadline() { return std::chrono::system_clock::now() + std::chrono::seconds(3); }

struct MeetingPlace {
  void Ask(const v1::PinVersionRequest& request, Deadline deadline) {
    grpc::ClientContext context;
    channel.Authorize(context);
    context.set_deadline(deadline);
    outcome = Outcome::Of(v1::Feed::Stub(channel.grpc).PinVersion(&context, request, &answer), context);
  }

  Channel channel;
  Outcome outcome;
  v1::PinVersionResponse answer;
};

}  // namespace

std::string SourcesOf(const v1::StreamRequest& request) {
  std::string names;
  for (const v1::Mixture::Source& source : request.view().mixture().sources()) {
    absl::StrAppend(&names, "\n", source.dataset());
  }
  return names.empty() ? request.dataset() : names;
}

void UseKeptVersions(const Connection& connection, v1::StreamRequest& request) {
  if (request.has_state() || !request.view().versions().empty() || request.new_files() != v1::NEW_FILES_UNSPECIFIED) {
    return;
  }
  for (const uint64_t version : connection.VersionsOf(SourcesOf(request))) {
    request.mutable_view()->add_versions(version);
  }
}

std::vector<Replica> MeetingPlaces(std::vector<Replica> replicas) {
  const absl::StatusOr<Address> rendezvous = ParseAddress(Variable("SHARDFEED_RENDEZVOUS"));
  if (!rendezvous.ok()) return replicas;
  const Replica first = ResolveReplicas({*rendezvous})[0];
  std::erase(replicas, first);
  replicas.insert(replicas.begin(), first);
  return replicas;
}

Outcome AgreeOnVersions(const Connection& connection, const std::vector<Replica>& places, bool firm,
                        Cancelled cancelled, v1::StreamRequest& request) {
  if (request.job().empty() && request.run().empty() && request.world_size() <= 1 && request.num_workers() <= 1) {
    return {};
  }
  v1::PinVersionRequest question;
  *question.mutable_stream() = request;
  auto& versions = *question.mutable_stream()->mutable_view()->mutable_versions();
  std::vector<MeetingPlace> met(places.size());
  // With a daemon on each node, nothing else joins the ranks. The nodes start at different times, and looking up a name
  // can take seconds.
  const bool is_only_link = !firm && places.size() == 2 && connection.Replicas().size() == 1;
  const auto ask_all = [&](size_t first) {
    std::vector<std::jthread> calls;
    for (size_t i = first; i < met.size(); ++i) {
      if (!met[i].outcome.status.ok()) continue;
      calls.emplace_back([&, i, deadline = PinDeadline()] {
        const auto gives_up = [&] {
          return cancelled() || (!(is_only_link && i == 0) && std::chrono::system_clock::now() > deadline);
        };
        const absl::StatusOr<Channel> channel =
            met[i].channel.grpc == nullptr ? Dial(places[i], connection.options(), true, gives_up) : met[i].channel;
        met[i] = {channel.value_or(Channel()), {channel.status()}};
        if (channel.ok()) met[i].Ask(question, PinDeadline());
      });
    }
  };

  // One that has restarted has forgotten what the others still know.
  size_t told = 0;
  if (!firm) {
    versions.Clear();
    ask_all(0);
    const Deadline give_up = std::chrono::system_clock::now() + connection.options().retry_timeout;
    while (is_only_link && !met[0].outcome.status.ok() && !met[0].outcome.was_refused &&
           !absl::IsUnimplemented(met[0].outcome.status)) {
      if (cancelled() || std::chrono::system_clock::now() > give_up) {
        return {absl::UnavailableError(absl::StrCat("the rendezvous at ", places[0].target,
                                                    " does not answer, so the ranks can't agree on their data; start "
                                                    "that daemon, or correct SHARDFEED_RENDEZVOUS")),
                true};
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      met[0] = {};
      ask_all(0);
    }
    const auto knower =
        std::ranges::find_if(met, [](const MeetingPlace& each) { return !each.answer.versions().empty(); });
    versions = knower == met.end() ? request.view().versions() : knower->answer.versions();
    for (bool is_decided = false; !is_decided && told < met.size(); ++told) {
      if (met[told].outcome.status.ok()) met[told].Ask(question, PinDeadline());
      is_decided = met[told].outcome.status.ok();
      if (is_decided) versions = met[told].answer.versions();
    }
  }
  question.set_is_firm(true);
  ask_all(told);
  for (const MeetingPlace& place : met) {
    if (absl::IsAborted(place.outcome.status)) return place.outcome;
  }
  *request.mutable_view()->mutable_versions() = versions;
  return {};
}

}  // namespace shardfeed
