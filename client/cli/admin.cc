#include "client/cli/admin.h"

#include <unistd.h>

#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/replica_status.h"
#include "client/replicas/connection.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "shardfeed/v1/admin.grpc.pb.h"

namespace shardfeed {
namespace {

std::string FormatDataset(const v1::Dataset& dataset) {
  const std::string name = Printable(dataset.name());
  if (dataset.state() == v1::Dataset::STATE_INDEXING) {
    return absl::StrCat(
        name, ": being indexed, ", FormatCount(dataset.files_indexed()), " of ", CountOf(dataset.files(), "file"),
        " done", dataset.names_listed() == 0 ? "" : ", " + CountOf(dataset.names_listed(), "name") + " listed", "\n");
  }
  if (!dataset.error().empty()) return absl::StrCat(name, ": failed: ", Printable(dataset.error()), "\n");
  const v1::Schema& schema = dataset.schema();
  std::string out =
      absl::StrCat(name, ": ", CountOf(schema.samples(), "sample"), " in ", CountOf(dataset.files(), "file"), " (",
                   FormatSize(dataset.decoded_bytes()), " decoded), as ", Printable(dataset.layout()), "\n");
  std::vector<std::vector<std::string>> rows;
  for (const v1::FieldSchema& field : schema.fields()) {
    const auto append_size = [](std::string* text, int64_t size) { *text += size < 0 ? "ragged" : absl::StrCat(size); };
    rows.push_back({Printable(field.name()), Printable(field.dtype()),
                    absl::StrCat("[", absl::StrJoin(field.shape(), ", ", append_size), "]")});
  }
  out += FormatTable(rows, "  ");
  for (const v1::SourceSchema& source : schema.sources()) {
    absl::StrAppend(&out, "  source ", Quoted(source.name()), ": ", CountOf(source.samples(), "sample"),
                    ", with ids from ", source.first_id(), "\n");
  }
  for (const auto& [revision, commit] : dataset.revisions()) {
    absl::StrAppend(&out, "  ", Printable(revision), " is at ", Printable(commit), "\n");
  }
  if (!dataset.reload_error().empty()) {
    absl::StrAppend(&out, "  not reloaded: ", Printable(dataset.reload_error()), "\n");
  }
  for (const std::string& text : dataset.warnings()) absl::StrAppend(&out, "  warning: ", Printable(text), "\n");
  if (!schema.subsets().empty()) {
    absl::StrAppend(&out, "  subsets: ", Printable(absl::StrJoin(schema.subsets(), ", ")), "\n");
  }
  return out;
}

std::string StateOf(const v1::StreamStatus& stream) {
  if (stream.state() == v1::StreamStatus::STATE_FINISHED) return "finished";
  if (stream.state() == v1::StreamStatus::STATE_CANCELLED) return "cancelled by the client";
  if (stream.state() == v1::StreamStatus::STATE_FAILED) return "failed: " + Printable(stream.error());
  if (stream.waiting_on() == v1::StreamStatus::WAITING_ON_TRAINER) return "waiting on the trainer";
  return stream.waiting_on() == v1::StreamStatus::WAITING_ON_NETWORK ? "waiting on the network" : "waiting on storage";
}

std::string FormatJob(const v1::Job& job) {
  const std::optional<Shuffle> shuffle = FromProto(job.shuffle()).value_or(std::nullopt);
  std::string out = absl::StrCat(job.name().empty() ? "unnamed job" : "job " + Quoted(job.name()),
                                 job.run().empty() ? "" : ", run " + Quoted(job.run()),
                                 job.token().empty() ? "" : ", token " + Quoted(job.token()), ": dataset ",
                                 Quoted(job.dataset()), job.subset().empty() ? "" : ", subset " + Quoted(job.subset()),
                                 ", ", CountOf(job.world_size(), "rank"), ", batch size ", job.batch_size(), ", seed ",
                                 job.seed(), ", shuffle ", shuffle ? ShuffleName(*shuffle) : "unknown", "\n");
  if (!job.batching().empty()) {
    absl::StrAppend(&out, "  with ", Printable(job.batching()),
                    job.left_out() == 0 ? "" : ", which leaves out " + CountOf(job.left_out(), "sample"), "\n");
  }
  std::vector<std::vector<std::string>> rows = {
      {"RANK", "WORKER", "PEER", "TRANSPORT", "EPOCH", "STEP", "SAMPLES/S", "BYTES/S", "STATE"}};
  for (const v1::StreamStatus& stream : job.streams()) {
    rows.push_back(
        {absl::StrCat(stream.rank(), "/", stream.world_size()),
         absl::StrCat(stream.worker_id(), "/", stream.num_workers()), Printable(stream.peer()),
         stream.transport() == v1::StreamStatus::TRANSPORT_SHARED_MEMORY ? "shared memory" : "gRPC",
         absl::StrCat(stream.epoch()),
         absl::StrCat(stream.step(), "/", stream.total_steps() == 0 ? "?" : absl::StrCat(stream.total_steps())),
         FormatCount(std::llround(stream.samples_per_second())), FormatSize(std::llround(stream.bytes_per_second())),
         StateOf(stream)});
  }
  out += FormatTable(rows, "  ");
  for (const v1::StreamStatus& stream : job.streams()) {
    if (stream.bad_samples() == 0) continue;
    absl::StrAppend(&out, "  rank ", stream.rank(), " has passed over ", CountOf(stream.bad_samples(), "bad sample"),
                    ", lately ", Printable(stream.last_bad_sample()), "\n");
  }
  for (const v1::SourceStatus& source : job.sources()) {
    absl::StrAppend(&out, "  source ", Quoted(source.name()), ": ", CountOf(source.samples(), "sample"), ", ",
                    CountOf(source.tokens(), "token"), ", ", source.passes(), " passes\n");
  }
  if (job.missing_rank_count() > 0) {
    const std::vector<uint64_t> ranks(job.missing_ranks().begin(), job.missing_ranks().end());
    absl::StrAppend(&out, "  not connected: ", FormatRanks(ranks, job.missing_rank_count() - ranks.size()), "\n");
  }
  if (job.has_furthest_behind_rank()) {
    absl::StrAppend(&out, "  furthest behind: rank ", job.furthest_behind_rank(), "\n");
  }
  if (!job.limit().empty()) absl::StrAppend(&out, "  limit: ", Printable(job.limit()), "\n");
  for (const std::string& warning : job.warnings()) absl::StrAppend(&out, "  warning: ", Printable(warning), "\n");
  return out;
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

std::string FormatStatus(const std::vector<ReplicaStatus>& replicas) {
  std::string out;
  for (const auto& [target, status] : replicas) {
    const std::string prefix = replicas.size() == 1 ? "" : Printable(target) + ": ";
    out +=
        status.ok() ? FormatDaemon(prefix, *status) : absl::StrCat(prefix, Printable(status.status().message()), "\n");
  }
  const std::vector<v1::Job> jobs = MergeJobs(replicas);
  for (const v1::Job& job : jobs) absl::StrAppend(&out, "\n", FormatJob(job));
  return jobs.empty() ? out + "\nno streams\n" : out;
}

}  // namespace

absl::Status PrintDatasets(const ClientOptions& options) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Create(options));
  v1::ListDatasetsResponse response;
  SF_RETURN_IF_ERROR(connection->Call([&](const Channel& channel) {
    grpc::ClientContext context;
    channel.Authorize(context);
    return Outcome::Of(v1::Admin::Stub(channel.grpc).ListDatasets(&context, {}, &response), context);
  }));
  for (const v1::Dataset& dataset : response.datasets()) std::cout << FormatDataset(dataset);
  return absl::OkStatus();
}

absl::Status PrintStatus(const ClientOptions& options, bool watch) {
  constexpr absl::string_view kClearScreen = "\x1b[H\x1b[2J";
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Create(options));
  while (true) {
    SF_ASSIGN_OR_RETURN(const std::vector<ReplicaStatus> response, AskForStatus(*connection));
    const bool redraws = watch && isatty(STDOUT_FILENO) != 0;
    std::cout << (redraws ? kClearScreen : "") << FormatStatus(response) << (watch && !redraws ? "\n" : "")
              << std::flush;
    if (!watch || !std::cout) return absl::OkStatus();
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace shardfeed
