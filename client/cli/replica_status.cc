#include "client/cli/replica_status.h"

#include <algorithm>
#include <map>
#include <thread>

#include "common/status.h"
#include "common/text.h"
#include "proto/job_summary.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed {
namespace {

Outcome Ask(const Channel& channel, const v1::GetStatusRequest& request, std::chrono::milliseconds patience,
            v1::GetStatusResponse& response) {
  grpc::ClientContext context;
  channel.Authorize(context);
  context.set_deadline(std::chrono::system_clock::now() + patience);
  return Outcome::Of(v1::Admin::Stub(channel.grpc).GetStatus(&context, request, &response), context);
}

absl::StatusOr<v1::GetStatusResponse> AskOnce(const Replica& replica, const v1::GetStatusRequest& request,
                                              const ClientOptions& options) {
  SF_ASSIGN_OR_RETURN(const Channel channel, Dial(replica, options, true, [] { return false; }));
  v1::GetStatusResponse response;
  const Outcome outcome = Ask(channel, request, std::chrono::seconds(10), response);
  if (outcome.status.ok()) return response;
  if (outcome.was_refused) return outcome.status;
  return absl::UnavailableError("no answer " +
                                ExplainLoss(outcome.status, options.credentials.tls, "check that it runs"));
}

void AddSources(const v1::Job& job, v1::Job& sum) {
  for (const v1::SourceStatus& source : job.sources()) {
    const auto known = std::find_if(sum.mutable_sources()->begin(), sum.mutable_sources()->end(),
                                    [&](const v1::SourceStatus& each) { return each.name() == source.name(); });
    v1::SourceStatus& total = known == sum.mutable_sources()->end() ? *sum.add_sources() : *known;
    total.set_name(source.name());
    total.set_samples(total.samples() + source.samples());
    total.set_tokens(total.tokens() + source.tokens());
    total.set_passes(std::max(total.passes(), source.passes()));
  }
}

// A stream that has moved to another replica is listed as cancelled on the one that it left.
void DropSuperseded(v1::Job& job) {
  using Stream = v1::StreamStatus;
  const auto recency = [](const Stream& stream) {
    return std::tuple(stream.state() == Stream::STATE_RUNNING, stream.epoch(), stream.step(),
                      stream.state() == Stream::STATE_FINISHED);
  };
  std::map<std::pair<uint32_t, uint64_t>, decltype(recency(Stream()))> latest;
  for (const Stream& stream : job.streams()) {
    auto& known = latest[{stream.rank(), stream.worker_id()}];
    known = std::max(known, recency(stream));
  }
  auto& streams = *job.mutable_streams();
  const auto is_superseded = [&](const Stream& stream) {
    return stream.state() != Stream::STATE_RUNNING && recency(stream) < latest[{stream.rank(), stream.worker_id()}];
  };
  streams.erase(std::remove_if(streams.begin(), streams.end(), is_superseded), streams.end());
}

}  // namespace

absl::StatusOr<std::vector<ReplicaStatus>> AskForStatus(Connection& connection, const std::optional<std::string>& job) {
  v1::GetStatusRequest request;
  if (job) request.set_job(ValidUtf8(*job));
  const std::vector<Replica> replicas = connection.Replicas();
  std::vector<ReplicaStatus> all(replicas.size());
  if (replicas.size() == 1) {
    all[0].target = replicas[0].target;
    v1::GetStatusResponse& response = all[0].status.emplace();
    SF_RETURN_IF_ERROR(connection.Call(
        [&](const Channel& channel) { return Ask(channel, request, std::chrono::minutes(1), response); }));
    return all;
  }
  std::vector<std::jthread> threads;
  threads.reserve(replicas.size());
  for (size_t i = 0; i < replicas.size(); ++i) {
    threads.emplace_back([&, i] {
      all[i] = {replicas[i].target, AskOnce(replicas[i], request, connection.options())};
    });
  }
  threads.clear();
  if (std::any_of(all.begin(), all.end(), [](const ReplicaStatus& each) { return each.status.ok(); })) return all;
  return About(absl::StrCat("no replica gives its status; ", all[0].target), all[0].status.status());
}

std::vector<v1::Job> MergeJobs(const std::vector<ReplicaStatus>& replicas, const std::optional<std::string>& name) {
  std::map<std::tuple<std::string, std::string, std::string, uint64_t>, v1::Job> merged;
  for (const ReplicaStatus& replica : replicas) {
    if (!replica.status.ok()) continue;
    for (const v1::Job& job : replica.status->jobs()) {
      if (name && job.name() != Printable(ValidUtf8(*name))) continue;  // An older daemon sends all.
      const auto [place, is_new] = merged.try_emplace({job.name(), job.run(), job.dataset(), job.id()}, job);
      v1::Job& sum = place->second;
      if (is_new) sum.clear_streams();
      if (!is_new) AddSources(job, sum);
      if (!is_new) sum.set_reserved_bytes(sum.reserved_bytes() + job.reserved_bytes());
      sum.set_start_time(std::min(sum.start_time(), job.start_time()));
      sum.set_left_out(std::max(sum.left_out(), job.left_out()));
      for (const v1::StreamStatus& stream : job.streams()) {
        v1::StreamStatus& added = *sum.add_streams() = stream;
        if (replicas.size() > 1) added.set_peer(absl::StrCat(stream.peer(), " at ", replica.target));
      }
      for (const std::string& warning : job.warnings()) {
        if (std::count(sum.warnings().begin(), sum.warnings().end(), warning) == 0) sum.add_warnings(warning);
      }
    }
  }
  std::vector<v1::Job> jobs;
  for (auto& [key, job] : merged) {
    if (replicas.size() > 1) DropSuperseded(job);
    if (replicas.size() > 1) job.clear_may_use_other_daemons();
    Summarize(job);
    jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace shardfeed
