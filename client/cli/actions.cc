#include "client/cli/actions.h"

#include <iostream>
#include <set>
#include <thread>

#include "client/cli/admin_call.h"
#include "client/cli/replica_status.h"
#include "client/replicas/connection.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "shardfeed/v1/admin.grpc.pb.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

// `act` gets what to start its lines with.
absl::Status OnEachReplica(Connection& all, absl::FunctionRef<absl::Status(Connection&, const std::string&)> act) {
  const std::vector<Replica> replicas = all.Replicas();
  if (replicas.size() == 1) return act(all, "");
  std::vector<absl::Status> results(replicas.size());
  std::vector<std::jthread> threads;
  threads.reserve(replicas.size());
  for (size_t i = 0; i < replicas.size(); ++i) {
    threads.emplace_back([&, i] {
      const std::string target = Printable(replicas[i].target);
      results[i] = About(target, act(*all.Only(replicas[i]), target + ": "));
    });
  }
  threads.clear();
  absl::Status first;
  for (const absl::Status& result : results) first.Update(result);
  return first;
}

// `prefix` starts each line. What has been fetched stays, so a call that is made again goes on from there.
absl::Status WarmOne(Connection& connection, const v1::WarmRequest& request, const std::string& prefix) {
  constexpr std::chrono::seconds kBetweenLines(5);
  auto next_line = std::chrono::steady_clock::now() + kBetweenLines;
  v1::WarmProgress progress;
  SF_RETURN_IF_ERROR(connection.Call([&](const Channel& channel) {
    grpc::ClientContext context;
    channel.Authorize(context);
    v1::Feed::Stub stub(channel.grpc);
    const auto reader = stub.Warm(&context, request);
    while (reader->Read(&progress)) {
      if (std::chrono::steady_clock::now() < next_line) continue;
      next_line = std::chrono::steady_clock::now() + kBetweenLines;
      std::cerr << absl::StrCat(prefix, FormatSize(progress.done_bytes()), " of ", FormatSize(progress.total_bytes()),
                                "\n");
    }
    const grpc::Status status = reader->Finish();
    if (status.error_code() == grpc::UNIMPLEMENTED && status.error_message().empty()) {
      return Outcome{Unimplemented("the daemon is too old to warm its cache; upgrade it"), true};
    }
    return Outcome::Of(status, context);
  }));
  std::cout << absl::StrCat(prefix,
                            progress.total_bytes() == 0
                                ? "its files are read where they lie, so there is nothing to fetch"
                                : FormatSize(progress.total_bytes()) + " are in the disk cache",
                            "\n");
  return absl::OkStatus();
}

}  // namespace

absl::Status WarmCaches(const ClientOptions& client, const StreamOptions& options) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> all, Connection::Create(client));
  v1::WarmRequest request;
  request.set_dataset(ValidUtf8(options.dataset));
  *request.mutable_view() = ToProto(options.view);
  return OnEachReplica(*all, [&](Connection& one, const std::string& prefix) {
    return WarmOne(one, request, absl::StrCat(prefix, "dataset ", Quoted(options.dataset), ": "));
  });
}

// Its streams could move to a replica that has none of them, so each is told the runs in full.
absl::Status CancelJob(const ClientOptions& client, const JobToCancel& job) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> all, Connection::Create(client));
  SF_ASSIGN_OR_RETURN(const std::vector<ReplicaStatus> status, AskForStatus(*all, job.name));
  std::set<std::pair<std::string, std::string>> runs;  // The token first.
  for (const v1::Job& each : MergeJobs(status, job.name)) {
    const bool matches = job.token.value_or(each.token()) == each.token() && job.run.value_or(each.run()) == each.run();
    if (matches && each.state() == v1::Job::STATE_RUNNING) runs.emplace(each.token(), each.run());
  }
  if (runs.empty()) {
    return NotFound("no such job ", Quoted(job.name), " is running; `shardfeed status` lists those that are");
  }
  if (runs.begin()->first != runs.rbegin()->first) {
    return FailedPrecondition("the tokens ", Quoted(runs.begin()->first), " and ", Quoted(runs.rbegin()->first),
                              " each have a job ", Quoted(job.name), "; choose with --owner");
  }
  return OnEachReplica(*all, [&](Connection& one, const std::string& prefix) {
    uint64_t streams = 0;
    for (const auto& [token, run] : runs) {
      v1::CancelJobRequest request;
      request.set_job(Printable(job.name));
      request.set_run(run);
      request.set_token(token);
      v1::CancelJobResponse response;
      SF_RETURN_IF_ERROR(CallAdmin(one, &v1::Admin::Stub::CancelJob, request, response));
      streams += response.streams();
    }
    std::cout << absl::StrCat(prefix, "job ", Quoted(job.name), ": ", CountOf(streams, "stream"), " cancelled\n");
    return absl::OkStatus();
  });
}

absl::Status ReloadDaemons(const ClientOptions& client) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> all, Connection::Create(client));
  return OnEachReplica(*all, [&](Connection& one, const std::string& prefix) {
    v1::ReloadResponse response;
    SF_RETURN_IF_ERROR(CallAdmin(one, &v1::Admin::Stub::Reload, v1::ReloadRequest(), response));
    std::cout << prefix + "reloaded\n";
    return absl::OkStatus();
  });
}

}  // namespace shardfeed
