#include "client/cli/status.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <thread>

#include "absl/strings/str_join.h"
#include "client/cli/replica_status.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "proto/job_summary.h"
#include "proto/json.h"

namespace shardfeed {
namespace {

// Without --all.
constexpr int kMostStreamsShown = 16;
constexpr size_t kMostEndedShown = 5;

std::string FormatSteps(uint64_t step, uint64_t total) {
  return absl::StrCat(step, "/", total == 0 ? "?" : absl::StrCat(total));
}

std::string StateOf(const v1::StreamStatus& stream) {
  if (stream.state() == v1::StreamStatus::STATE_FINISHED) return "finished";
  if (stream.state() == v1::StreamStatus::STATE_CANCELLED) return "cancelled by the client";
  if (stream.state() == v1::StreamStatus::STATE_FAILED) return "failed: " + Printable(stream.error());
  if (stream.waiting_on() == v1::StreamStatus::WAITING_ON_TRAINER) return "waiting on the trainer";
  return stream.waiting_on() == v1::StreamStatus::WAITING_ON_NETWORK ? "waiting on the network" : "waiting on storage";
}

std::string FormatStreams(const v1::Job& job) {
  std::vector<std::vector<std::string>> rows = {
      {"RANK", "WORKER", "PEER", "TRANSPORT", "EPOCH", "STEP", "SAMPLES/S", "BYTES/S", "HOST", "STATE"}};
  for (const v1::StreamStatus& stream : job.streams()) {
    rows.push_back({absl::StrCat(stream.rank(), "/", stream.world_size()),
                    absl::StrCat(stream.worker_id(), "/", stream.num_workers()), Printable(stream.peer()),
                    stream.transport() == v1::StreamStatus::TRANSPORT_SHARED_MEMORY ? "shared memory" : "gRPC",
                    absl::StrCat(stream.epoch()), FormatSteps(stream.step(), stream.total_steps()),
                    FormatCount(std::llround(stream.samples_per_second())),
                    FormatSize(std::llround(stream.bytes_per_second())), Printable(stream.host()), StateOf(stream)});
  }
  return FormatTable(rows, "  ");
}

std::string FormatBadSamples(const v1::Job& job, bool shows_streams) {
  std::string out;
  uint64_t in_others = 0;
  for (const v1::StreamStatus& stream : job.streams()) {
    if (stream.bad_samples() == 0) continue;
    if (!shows_streams && !out.empty()) {
      in_others += stream.bad_samples();
      continue;
    }
    absl::StrAppend(&out, "  rank ", stream.rank(), " has passed over ", CountOf(stream.bad_samples(), "bad sample"),
                    ", lately ", Printable(stream.last_bad_sample()), "\n");
  }
  return in_others == 0 ? out : absl::StrCat(out, "  other streams have passed over ", FormatCount(in_others), "\n");
}

std::string FormatJob(const v1::Job& job, bool shows_streams) {
  const std::optional<Shuffle> shuffle = FromProto(job.shuffle()).value_or(std::nullopt);
  std::string out = absl::StrCat(NameOf(job), ": dataset ", Quoted(job.dataset()),
                                 job.subset().empty() ? "" : ", subset " + Quoted(job.subset()), ", ",
                                 CountOf(job.world_size(), "rank"), ", batch size ", job.batch_size(), ", seed ",
                                 job.seed(), ", shuffle ", shuffle ? ShuffleName(*shuffle) : "unknown", "\n");
  const auto add = [&out](absl::string_view head, const std::string& text) {
    absl::StrAppend(&out, "  ", head, text, "\n");
  };
  add("verdict: ", Printable(job.verdict()));
  std::string progress = absl::StrCat("epoch ", job.epoch(), ", step ", FormatSteps(job.step(), job.total_steps()));
  if (job.state() == v1::Job::STATE_RUNNING) {
    absl::StrAppend(&progress, ", ", FormatCount(std::llround(job.samples_per_second())), " samples/s, ",
                    FormatSize(job.reserved_bytes()), " reserved");
  }
  add("progress: ", progress + (job.start_time().empty() ? "" : ", started " + Printable(job.start_time())));
  if (job.dead_ranks().count() > 0) add("dead: ", FormatRanks(job.dead_ranks()));
  if (job.missing_rank_count() > 0) {
    const std::vector<uint64_t> ranks(job.missing_ranks().begin(), job.missing_ranks().end());
    add("not connected: ", FormatRanks(ranks, job.missing_rank_count() - ranks.size()));
  }
  if (job.slow_ranks().count() > 0) add("slow: ", FormatRanks(job.slow_ranks()));
  if (!job.batching().empty()) {
    add("with ", Printable(job.batching()) +
                     (job.left_out() == 0 ? "" : ", which leaves out " + CountOf(job.left_out(), "sample")));
  }
  out += FormatBadSamples(job, shows_streams);
  for (const v1::SourceStatus& source : job.sources()) {
    absl::StrAppend(&out, "  source ", Quoted(source.name()), ": ", CountOf(source.samples(), "sample"), ", ",
                    CountOf(source.tokens(), "token"), ", ", source.passes(), " passes\n");
  }
  for (const std::string& warning : job.warnings()) add("warning: ", Printable(warning));
  if (!shows_streams) return out;
  if (job.has_furthest_behind_rank()) add("furthest behind: rank ", absl::StrCat(job.furthest_behind_rank()));
  return out + FormatStreams(job);
}

std::string FormatDaemon(const std::string& prefix, const v1::GetStatusResponse& status) {
  std::string out = absl::StrCat(prefix, "memory: ", FormatSize(status.memory_bytes()), ", with ",
                                 FormatSize(status.reserved_bytes()), " reserved and ",
                                 FormatSize(status.cached_bytes()), " cached\n");
  if (const v1::RemoteStatus& remote = status.remote(); remote.requests() > 0) {
    absl::StrAppend(&out, prefix, "remote: ", FormatSize(remote.bytes_fetched()), " fetched in ",
                    CountOf(remote.requests(), "request"), ", ", FormatCount(remote.retries() + remote.twins()),
                    " of them repeats\n");
  }
  for (const auto& [origin, seconds] : status.remote().rate_limit_wait_seconds()) {
    absl::StrAppend(&out, prefix, "rate limit: ", Printable(origin), " has said to wait, for ", seconds, " s more\n");
  }
  return out;
}

// Running jobs come first, and of the others the latest.
std::string FormatJobs(std::vector<v1::Job> jobs, bool all) {
  const auto ended = std::stable_partition(jobs.begin(), jobs.end(),
                                           [](const v1::Job& job) { return job.state() == v1::Job::STATE_RUNNING; });
  std::stable_sort(ended, jobs.end(),
                   [](const v1::Job& a, const v1::Job& b) { return a.start_time() > b.start_time(); });
  const size_t shown = all ? jobs.size() : std::min(jobs.size(), ended - jobs.begin() + kMostEndedShown);
  int streams = 0;
  for (size_t i = 0; i < shown; ++i) streams += jobs[i].streams_size();
  const bool shows_streams = all || streams <= kMostStreamsShown;
  std::string out;
  for (size_t i = 0; i < shown; ++i) absl::StrAppend(&out, "\n", FormatJob(jobs[i], shows_streams));
  if (shows_streams && shown == jobs.size()) return jobs.empty() ? "\nno streams\n" : out;
  return absl::StrCat(out, "\n--all shows each stream",
                      shown == jobs.size() ? "" : ", and " + CountOf(jobs.size() - shown, "earlier job"), "\n");
}

std::string FormatStatus(const std::vector<ReplicaStatus>& replicas, const StatusOptions& options) {
  std::string out;
  for (const auto& [target, status] : replicas) {
    const std::string prefix = replicas.size() == 1 ? "" : Printable(target) + ": ";
    out +=
        status.ok() ? FormatDaemon(prefix, *status) : absl::StrCat(prefix, Printable(status.status().message()), "\n");
  }
  return out + FormatJobs(MergeJobs(replicas, options.job), options.all);
}

std::string MessageJson(const google::protobuf::Message& message) {
  return ToJson(message, JsonKeys::kAsDeclared).value_or("null");
}

std::string StatusJson(const std::vector<ReplicaStatus>& replicas, const StatusOptions& options) {
  const auto append_job = [&](std::string* out, v1::Job job) {
    if (!options.all) job.clear_streams();
    *out += MessageJson(job);
  };
  const auto append_daemon = [](std::string* out, ReplicaStatus replica) {
    if (replica.status.ok()) replica.status->clear_jobs();
    absl::StrAppend(out, R"({"address":)", DoubleQuoted(replica.target),
                    replica.status.ok() ? R"(,"status":)" + MessageJson(*replica.status)
                                        : R"(,"error":)" + DoubleQuoted(replica.status.status().message()),
                    "}");
  };
  return absl::StrCat(R"({"jobs":[)", absl::StrJoin(MergeJobs(replicas, options.job), ",", append_job),
                      R"(],"daemons":[)", absl::StrJoin(replicas, ",", append_daemon), "]}\n");
}

}  // namespace

absl::Status PrintStatus(const ClientOptions& client, const StatusOptions& options) {
  constexpr absl::string_view kClearScreen = "\x1b[H\x1b[2J";
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Create(client));
  const bool redraws = options.watch && isatty(STDOUT_FILENO) != 0;
  while (true) {
    SF_ASSIGN_OR_RETURN(const std::vector<ReplicaStatus> replicas, AskForStatus(*connection, options.job));
    if (options.json) {
      std::cout << StatusJson(replicas, options);
    } else {
      std::cout << (redraws ? kClearScreen : "") << FormatStatus(replicas, options)
                << (options.watch && !redraws ? "\n" : "");
    }
    if (!std::cout.flush() || !options.watch) return absl::OkStatus();
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace shardfeed
