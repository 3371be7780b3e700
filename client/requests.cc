#include "client/requests.h"

#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "client/launch/launcher.h"
#include "client/replicas/route.h"
#include "client/replicas/run_version.h"
#include "client/transport/batch_assembler.h"
#include "client/transport/frame_call.h"
#include "common/arithmetic.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

bool IsOnThisHost(const std::string& host) { return host.empty() || host == "localhost" || IsLoopback(host); }

template <typename Request>
Request RequestFor(const std::string& dataset, const View& view) {
  Request request;
  request.set_dataset(ValidUtf8(dataset));
  *request.mutable_view() = ToProto(view);
  return request;
}

void Fill(const Batching& batching, v1::Batching& message) {
  if (batching.min_length) message.set_min_length(*batching.min_length);
  if (batching.max_length) message.set_max_length(*batching.max_length);
  if (batching.max_tokens) message.set_max_tokens(*batching.max_tokens);
  if (batching.max_batch_size) message.set_max_batch_size(*batching.max_batch_size);
  if (batching.batch_multiple) message.set_batch_multiple(*batching.batch_multiple);
  if (batching.pack) message.set_pack(*batching.pack);
  if (batching.end_token) message.set_end_token(*batching.end_token);
  if (batching.span_samples) message.set_span_samples(*batching.span_samples);
  message.set_overlong(static_cast<v1::Batching::Overlong>(batching.overlong));
}

v1::StreamRequest StreamRequestOf(const StreamOptions& options, const Launch& launch) {
  auto request = RequestFor<v1::StreamRequest>(options.dataset, options.view);
  request.set_job(ValidUtf8(options.job));
  request.set_run(ValidUtf8(launch.run));
  request.set_rank(launch.rank);
  request.set_world_size(launch.world_size);
  request.set_worker_id(options.worker_id);
  request.set_num_workers(options.num_workers);
  if (!options.batching.max_tokens) request.set_batch_size(options.batch_size);
  Fill(options.batching, *request.mutable_batching());
  request.set_count_steps(options.count_steps);
  request.set_tail(ToProto(options.tail));
  if (options.resume) request.set_state(ValidUtf8(*options.resume));
  if (options.epoch) request.set_epoch(*options.epoch);
  request.set_epochs(options.epochs);
  if (options.last_epoch) request.set_end_epoch(SaturatingAdd(*options.last_epoch, 1));
  request.set_skip_steps(SaturatingAdd(options.skip_steps, options.worker_id));
  if (options.steps) request.set_max_batches(*options.steps);
  if (options.seed) request.set_seed(*options.seed);
  if (options.shuffle) request.set_shuffle(ToProto(*options.shuffle));
  if (options.shuffle_bytes) request.set_shuffle_bytes(*options.shuffle_bytes);
  if (options.lanes) request.set_lanes(*options.lanes);
  if (options.shuffle_files) request.set_shuffle_files(*options.shuffle_files);
  request.set_skip_samples(options.skip_samples);
  if (options.max_samples) request.set_max_samples(*options.max_samples);
  request.set_new_files(static_cast<v1::NewFiles>(options.new_files));
  request.set_on_change(static_cast<v1::OnChange>(options.on_change));
  request.set_max_bad_samples(options.max_bad_samples);
  request.set_reports_progress(true);
  return request;
}

// 0 where the run's ranks may use other daemons. With a rendezvous apart, or on this host, each host may have its own.
uint64_t RanksExpected(const Launch& launch, const Connection& connection) {
  if (launch.world_size == 1) return 0;
  const std::vector<Replica> daemons = connection.Replicas();
  if (daemons.size() > 1) return 0;
  const std::string rendezvous = Variable("SHARDFEED_RENDEZVOUS");
  const bool may_be_of_host =
      IsOnThisHost(daemons[0].host) || (!rendezvous.empty() && rendezvous != connection.options().server);
  const bool may_span_hosts =
      launch.spans_hosts || (!launch.local_world_size && !IsOnThisHost(Variable("MASTER_ADDR")));
  if (!may_be_of_host || !may_span_hosts) return launch.world_size;
  const absl::StatusOr<Launch> own = ReadLaunch();  // A host's ranks may be one replica of the model.
  return own.ok() && own->world_size == launch.world_size ? launch.local_world_size.value_or(0) : 0;
}

// Among replicas, it pins the request's view to the data that most of them have.
template <typename Request>
absl::Status CallAbout(Request& request, Connection& connection, Connection::Caller call) {
  v1::StreamRequest probe;
  probe.set_dataset(request.dataset());
  probe.set_job(absl::StrCat(getpid()));  // So that processes spread over the replicas.
  *probe.mutable_view() = request.view();
  if (connection.VersionsOf(SourcesOf(probe)).empty()) {
    v1::StreamRequest own = StreamRequestOf({}, ReadLaunch().value_or(Launch()));
    own.set_dataset(request.dataset());
    *own.mutable_view() = request.view();
    SF_RETURN_IF_ERROR(SettleVersions(connection, std::move(own)));
  }
  UseKeptVersions(connection, probe);
  *request.mutable_view() = probe.view();
  std::optional<Connection::Subject> subject;
  const auto connect = [&](Route& route, Channel& channel) {
    if (subject->identity) probe.mutable_view()->set_identity(*subject->identity);
    Outcome outcome = route.Connect(
        probe, [] { return false; }, channel, connection.may_have_replicas());
    subject->identity = SF_OPTIONAL(probe.view(), identity);
    return outcome;
  };
  subject.emplace(Connection::Subject{probe.SerializeAsString(), std::nullopt, connect});
  return connection.Call(*subject, [&](const Channel& channel) {
    if (subject->identity) request.mutable_view()->set_identity(*subject->identity);
    return call(channel);
  });
}

}  // namespace

absl::StatusOr<v1::StreamRequest> ToStreamRequest(const StreamOptions& options, const Connection& connection) {
  SF_ASSIGN_OR_RETURN(const Launch launch, ReadLaunch(options.rank, options.world_size));
  if (!launch.warning.empty()) connection.Warn(launch.warning);
  if (options.last_epoch && options.epochs != 1) return InvalidArgument("both epochs and last_epoch are set; keep one");
  v1::StreamRequest request = StreamRequestOf(options, launch);
  request.set_host(ValidUtf8(MachineName()));
  request.set_ranks_expected(RanksExpected(launch, connection));
  return request;
}

absl::Status CheckFirstReleaseWillDo(const v1::StreamRequest& request) {
  const v1::View& view = request.view();
  const auto is_transformed = [](const auto& each) {
    return each.second.has_tokenize() || each.second.has_chat() || !each.second.image().empty() ||
           each.second.has_normalize();
  };
  const bool needs_later = request.new_files() != v1::NEW_FILES_UNSPECIFIED || !view.where().empty() ||
                           !view.weights().empty() || !view.balance().empty() || view.labels() ||
                           view.mixture().mix_by() == v1::Mixture::UNIT_TOKENS || !view.mixture().phases().empty() ||
                           std::any_of(view.field_views().begin(), view.field_views().end(), is_transformed);
  if (!needs_later) return absl::OkStatus();
  return Unimplemented("the daemon is too old for some of these settings, and would ignore them; upgrade it");
}

absl::Status SettleVersions(Connection& connection, v1::StreamRequest request) {
  request.set_max_batches(0);
  request.set_shuffle(v1::SHUFFLE_NONE);  // Its order costs nothing.
  for (Route route(connection, connection.has_connected());;) {
    Channel channel;
    Outcome outcome = route.Connect(
        request, [] { return false; }, channel, true);
    if (outcome.status.ok()) break;
    SF_ASSIGN_OR_RETURN(const Route::Clock::duration pause, route.AfterFailure(outcome));
    std::this_thread::sleep_for(pause);
  }
  if (request.view().has_identity() && request.view().versions().empty()) {
    SF_RETURN_IF_ERROR(CheckFirstReleaseWillDo(request));
  }
  connection.KeepVersions(SourcesOf(request), {request.view().versions().begin(), request.view().versions().end()});
  return absl::OkStatus();
}

v1::FetchRequest ToFetchRequest(const std::string& dataset, const View& view, std::span<const uint64_t> ids) {
  auto request = RequestFor<v1::FetchRequest>(dataset, view);
  request.mutable_ids()->Add(ids.begin(), ids.end());
  return request;
}

absl::StatusOr<RawBatch> Fetch(Connection& connection, v1::FetchRequest request, const Allocator& allocate) {
  std::optional<RawBatch> batch;
  SF_RETURN_IF_ERROR(CallAbout(request, connection, [&](const Channel& channel) -> Outcome {
    FrameCall call(channel, "Fetch", request);
    BatchAssembler assembler(allocate, nullptr);
    while (call.Read(std::chrono::system_clock::time_point::max()) == FrameCall::Result::kFrame) {
      absl::StatusOr<std::optional<RawBatch>> added = assembler.Add(call.frame());
      if (!added.ok()) return {added.status(), true};
      if (!assembler.message().warning().empty()) connection.Warn(assembler.message().warning());
      if (*added) batch = *std::move(added);
    }
    return call.Finish();
  }));
  if (!batch) return absl::InternalError("the server sent no batch; check that it is a shardfeed daemon");
  return *std::move(batch);
}

absl::StatusOr<v1::Schema> Describe(Connection& connection, const std::string& dataset, const View& view) {
  auto request = RequestFor<v1::DescribeRequest>(dataset, view);
  v1::Schema schema;
  SF_RETURN_IF_ERROR(CallAbout(request, connection, [&](const Channel& channel) {
    grpc::ClientContext context;
    channel.Authorize(context);
    return Outcome::Of(v1::Feed::Stub(channel.grpc).Describe(&context, request, &schema), context);
  }));
  return schema;
}

absl::StatusOr<Lengths> GetLengths(Connection& connection, const std::string& dataset, const std::string& field,
                                   const View& view) {
  auto request = RequestFor<v1::GetLengthsRequest>(dataset, view);
  request.set_field(ValidUtf8(field));
  Lengths table;
  SF_RETURN_IF_ERROR(CallAbout(request, connection, [&](const Channel& channel) {
    table = {};
    grpc::ClientContext context;
    channel.Authorize(context);
    v1::Feed::Stub stub(channel.grpc);
    const auto reader = stub.GetLengths(&context, request);
    for (v1::GetLengthsResponse part; reader->Read(&part);) {
      table.ids.insert(table.ids.end(), part.ids().begin(), part.ids().end());
      table.lengths.insert(table.lengths.end(), part.lengths().begin(), part.lengths().end());
    }
    return Outcome::Of(reader->Finish(), context);
  }));
  return table;
}

}  // namespace shardfeed
