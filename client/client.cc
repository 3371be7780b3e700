#include "shardfeed/client.h"

#include <cstdlib>

#include "client/batch_assembler.h"
#include "client/launcher.h"
#include "client/receiver.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

template <typename Request>
Request RequestFor(const std::string& dataset, const View& view) {
  Request request;
  request.set_dataset(ValidUtf8(dataset));
  *request.mutable_view() = ToProto(view);
  return request;
}

absl::StatusOr<v1::StreamRequest> ToRequest(const StreamOptions& options) {
  absl::StatusOr<Launch> launch = ReadLaunch([](const char* name) { return std::getenv(name); });
  if (!launch.ok() && options.rank && options.world_size) launch = Launch();
  SF_RETURN_IF_ERROR(launch.status());
  auto request = RequestFor<v1::StreamRequest>(options.dataset, options.view);
  request.set_job(ValidUtf8(options.job));
  request.set_run(ValidUtf8(launch->run));
  request.set_rank(options.rank.value_or(launch->rank.value_or(0)));
  request.set_world_size(options.world_size.value_or(launch->world_size.value_or(1)));
  request.set_worker_id(options.worker_id);
  request.set_num_workers(options.num_workers);
  request.set_batch_size(options.batch_size);
  request.set_tail(ToProto(options.tail));
  if (options.resume) request.set_state(ValidUtf8(*options.resume));
  if (options.epoch) request.set_epoch(*options.epoch);
  request.set_epochs(options.epochs);
  request.set_skip_steps(SaturatingAdd(options.skip_steps, options.worker_id));
  if (options.steps) request.set_max_batches(*options.steps);
  if (options.seed) request.set_seed(*options.seed);
  if (options.shuffle) request.set_shuffle(ToProto(*options.shuffle));
  if (options.shuffle_bytes) request.set_shuffle_bytes(*options.shuffle_bytes);
  if (options.lanes) request.set_lanes(*options.lanes);
  request.set_skip_samples(options.skip_samples);
  if (options.max_samples) request.set_max_samples(*options.max_samples);
  request.set_reports_progress(true);
  return request;
}

}  // namespace

absl::StatusOr<Client> Client::Create(ClientOptions options) {
  SF_ASSIGN_OR_RETURN(std::shared_ptr<Connection> connection, Connection::Create(std::move(options)));
  return Client(std::move(connection));
}

absl::StatusOr<Stream> Client::Open(const StreamOptions& options) const {
  SF_ASSIGN_OR_RETURN(v1::StreamRequest request, ToRequest(options));
  auto receiver = std::make_unique<Stream::Receiver>(connection_, std::move(request));
  SF_RETURN_IF_ERROR(receiver->WaitForStart());
  return Stream(std::move(receiver));
}

absl::StatusOr<Batch> Client::Fetch(const std::string& dataset, std::span<const uint64_t> ids, const View& view) const {
  auto request = RequestFor<v1::FetchRequest>(dataset, view);
  request.mutable_ids()->Add(ids.begin(), ids.end());
  BufferRecycler recycler(0);
  std::optional<Batch> batch;
  SF_RETURN_IF_ERROR(connection_->Call([&](const std::shared_ptr<grpc::Channel>& channel) -> Outcome {
    FrameCall call(channel, "Fetch", request);
    BatchAssembler assembler(recycler);
    while (call.Read(std::chrono::system_clock::time_point::max()) == FrameCall::Result::kFrame) {
      absl::StatusOr<std::optional<Batch>> added = assembler.Add(call.frame());
      if (!added.ok()) return {added.status(), true};
      if (!assembler.message().warning().empty()) connection_->Warn(assembler.message().warning());
      if (*added) batch = *std::move(added);
    }
    return call.Finish();
  }));
  if (!batch) return absl::InternalError("the server sent no batch; check that it is a shardfeed daemon");
  return *std::move(batch);
}

absl::StatusOr<Schema> Client::Describe(const std::string& dataset, const View& view) const {
  v1::Schema schema;
  SF_RETURN_IF_ERROR(connection_->Call([&](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    return Outcome::Of(
        v1::Feed::Stub(channel).Describe(&context, RequestFor<v1::DescribeRequest>(dataset, view), &schema), context);
  }));
  return FromProto(schema);
}

absl::StatusOr<Lengths> Client::GetLengths(const std::string& dataset, const std::string& field,
                                           const View& view) const {
  auto request = RequestFor<v1::GetLengthsRequest>(dataset, view);
  request.set_field(ValidUtf8(field));
  Lengths table;
  SF_RETURN_IF_ERROR(connection_->Call([&](const std::shared_ptr<grpc::Channel>& channel) {
    table = {};
    grpc::ClientContext context;
    v1::Feed::Stub stub(channel);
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
