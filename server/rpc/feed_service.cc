#include "server/rpc/feed_service.h"

#include <functional>

#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "server/base/log.h"
#include "server/base/wire.h"

namespace shardfeed::server {
namespace {

// Larger messages are slower, and a stock client takes none over 4 MiB.
constexpr uint64_t kDataInFrame = 1 << 20;
constexpr uint64_t kIdsInFrame = 1 << 16;

// The one place where an error becomes a gRPC status.
grpc::Status ToGrpc(grpc::ServerContext& context, const absl::Status& status) {
  constexpr size_t kLongestMessage = 2000;  // It travels escaped, in metadata of at most 8 KiB.
  if (status.ok()) return grpc::Status::OK;
  if (!absl::IsCancelled(status)) {
    context.AddTrailingMetadata(kRefusedKey, "1");
    LogWarning(absl::StrCat("refused ", context.peer(), ": ", status.message()));
  }
  absl::string_view message = status.message();
  if (message.size() <= kLongestMessage) return {static_cast<grpc::StatusCode>(status.code()), Printable(message)};
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(absl::StrCat(message.substr(0, kLongestMessage / 2), " ... ",
                                 message.substr(message.size() - kLongestMessage / 2)))};
}

// With no writer it drops what it is given.
class FrameSink : public Sink {
 public:
  FrameSink(grpc::ServerContext& context, std::function<bool(const grpc::ByteBuffer&)> write)
      : context_(context), write_(std::move(write)) {}

  bool IsOpen() override { return !context_.IsCancelled(); }

  bool Start(const StreamStart& start) override {
    v1::Frame frame;
    frame.mutable_start()->set_stream_id(start.id);
    frame.mutable_start()->set_state(start.state);
    frame.mutable_start()->set_batches(start.batches);
    frame.mutable_start()->set_steps_per_epoch(start.steps_per_epoch);
    return Write(frame, nullptr, 0);
  }

  bool Warn(const std::string& text) override {
    v1::Frame frame;
    frame.set_warning(Printable(text));
    return Write(frame, nullptr, 0);
  }

  bool Send(const ReadyBatch& batch) override {
    v1::Frame frame;
    FillHeader(batch, *frame.mutable_header());
    for (uint64_t ids = 0, bytes = 0; ids < batch.ids.size() || bytes < batch.size; frame.Clear()) {
      const uint64_t more_ids = std::min(kIdsInFrame, batch.ids.size() - ids);
      const uint64_t more_bytes = std::min(kDataInFrame, batch.size - bytes);
      frame.mutable_ids()->Add(batch.ids.data() + ids, batch.ids.data() + ids + more_ids);
      if (!Write(frame, {batch.bytes, batch.bytes.get() + bytes}, more_bytes)) return false;
      ids += more_ids;
      bytes += more_bytes;
    }
    return true;
  }

 private:
  static void FillHeader(const ReadyBatch& batch, v1::BatchHeader& header) {
    header.set_epoch(batch.step.epoch);
    header.set_step(batch.step.number);
    header.set_steps_in_epoch(batch.step.steps_in_epoch);
    header.set_samples(batch.ids.size());
    header.set_valid(batch.step.valid);
    header.set_state(batch.state);
    header.set_size_bytes(batch.size);
    for (const TensorPlace& place : batch.tensors) {
      v1::TensorHeader& tensor = *header.add_tensors();
      tensor.set_name(place.name);
      tensor.set_dtype(std::string(DTypeName(place.dtype)));
      tensor.mutable_shape()->Add(place.shape.begin(), place.shape.end());
      tensor.set_offset_bytes(place.offset);
      tensor.set_size_bytes(place.size);
    }
  }

  // The data field is appended by hand, as a slice that keeps the batch alive until it has been sent.
  bool Write(const v1::Frame& frame, std::shared_ptr<const std::byte> data, uint64_t size) {
    constexpr uint64_t kLengthDelimited = 2;
    if (write_ == nullptr) return IsOpen();
    std::string head = frame.SerializeAsString();
    if (size > 0) {
      PutVarint(uint64_t{v1::Frame::kDataFieldNumber} << 3 | kLengthDelimited, head);
      PutVarint(size, head);
    }
    grpc::Slice slices[2] = {grpc::Slice(head)};
    if (size > 0) {
      using Lease = std::shared_ptr<const std::byte>;
      void* const bytes = const_cast<std::byte*>(data.get());
      slices[1] = grpc::Slice(
          bytes, size, [](void* lease) { delete static_cast<Lease*>(lease); }, new Lease(std::move(data)));
    }
    return write_(grpc::ByteBuffer(slices, size > 0 ? 2 : 1));
  }

  grpc::ServerContext& context_;
  const std::function<bool(const grpc::ByteBuffer&)> write_;
};

absl::StatusOr<std::shared_ptr<const ResolvedView>> Resolve(Feed& feed, grpc::ServerContext& context,
                                                            const std::string& dataset, const v1::View& message) {
  SF_ASSIGN_OR_RETURN(const View view, FromProto(message));
  FrameSink sink(context, nullptr);
  return feed.Resolve(dataset, view, sink);
}

}  // namespace

FeedService::FeedService(Feed& feed, Registry& registry) : feed_(feed), registry_(registry) {
  ServeFrames("Stream", &FeedService::AnswerStream);
  ServeFrames("Fetch", &FeedService::AnswerFetch);
}

// This is what the generated WithSplitStreamingMethod classes do, with another type of response.
template <typename Request>
void FeedService::ServeFrames(const char* method,
                              absl::Status (FeedService::*answer)(const Request&, const std::string&, Sink&)) {
  const auto handle = [this, answer](grpc::ServerContext* context,
                                     grpc::ServerSplitStreamer<Request, grpc::ByteBuffer>* call) {
    Request request;
    if (!call->Read(&request)) {
      return ToGrpc(*context, InvalidArgument("the request can't be parsed; send one message of the method's type"));
    }
    FrameSink sink(*context, [call](const grpc::ByteBuffer& frame) { return call->Write(frame); });
    return ToGrpc(*context, (this->*answer)(request, context->peer(), sink));
  };
  const int index = Request::descriptor()->file()->FindServiceByName("Feed")->FindMethodByName(method)->index();
  MarkMethodStreamed(index, new grpc::internal::SplitServerStreamingHandler<Request, grpc::ByteBuffer>(handle));
}

absl::Status FeedService::AnswerStream(const v1::StreamRequest& message, const std::string& peer, Sink& sink) {
  constexpr size_t kLongestName = 256;
  if (std::max(message.job().size(), message.run().size()) > kLongestName) {
    return InvalidArgument("the job's name or run id is over ", kLongestName, " bytes long; shorten it");
  }
  StreamRequest request{
      .dataset = message.dataset(),
      .job = message.job(),
      .run = message.run(),
      .peer = absl::StrReplaceAll(peer, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}}),
      .order = {.state = SF_OPTIONAL(message, state),
                .epoch = SF_OPTIONAL(message, epoch),
                .seed = SF_OPTIONAL(message, seed),
                .shuffle_bytes = SF_OPTIONAL(message, shuffle_bytes),
                .lanes = SF_OPTIONAL(message, lanes),
                .skip_samples = message.skip_samples(),
                .max_samples = SF_OPTIONAL(message, max_samples)},
      .sharding = {message.rank(), SF_OPTIONAL(message, world_size).value_or(1),
                   SF_OPTIONAL(message, batch_size).value_or(32)},
      .worker_id = message.worker_id(),
      .num_workers = SF_OPTIONAL(message, num_workers).value_or(1),
      .epochs = SF_OPTIONAL(message, epochs).value_or(1),
      .skip_steps = SF_OPTIONAL(message, skip_steps),
      .max_batches = SF_OPTIONAL(message, max_batches).value_or(kSaturated),
      .client_reports = message.reports_progress(),
  };
  SF_ASSIGN_OR_RETURN(request.view, FromProto(message.view()));
  SF_ASSIGN_OR_RETURN(request.order.shuffle, FromProto(message.shuffle()));
  SF_ASSIGN_OR_RETURN(request.sharding.tail, FromProto(message.tail()));
  return feed_.Stream(request, sink);
}

absl::Status FeedService::AnswerFetch(const v1::FetchRequest& message, const std::string&, Sink& sink) {
  SF_ASSIGN_OR_RETURN(const View view, FromProto(message.view()));
  return feed_.Fetch(message.dataset(), view, {message.ids().begin(), message.ids().end()}, sink);
}

grpc::Status FeedService::Report(grpc::ServerContext*, const v1::ReportRequest* request, v1::ReportResponse*) {
  constexpr uint64_t kLongestWait = uint64_t{1} << 50;
  if (const std::shared_ptr<StreamRecord> record = registry_.Find(request->stream_id())) {
    record->NoteReport({request->batches(), request->samples(), request->size_bytes()},
                       std::chrono::microseconds(std::min(request->waited_microseconds(), kLongestWait)),
                       StreamRecord::Clock::now());
  }
  return grpc::Status::OK;
}

grpc::Status FeedService::Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                                   v1::Schema* response) {
  const auto view = Resolve(feed_, *context, request->dataset(), request->view());
  if (view.ok()) *response = ToProto((*view)->Describe());
  return ToGrpc(*context, view.status());
}

grpc::Status FeedService::GetLengths(grpc::ServerContext* context, const v1::GetLengthsRequest* request,
                                     grpc::ServerWriter<v1::GetLengthsResponse>* writer) {
  const auto view = Resolve(feed_, *context, request->dataset(), request->view());
  if (!view.ok()) return ToGrpc(*context, view.status());
  const SampleSet& samples = (*view)->samples();
  for (uint64_t first = 0; first == 0 || first < samples.size(); first += kIdsInFrame) {
    const IdRange places{first, std::min(kIdsInFrame, samples.size() - first)};
    const absl::StatusOr<std::vector<uint64_t>> lengths = (*view)->Lengths(request->field(), places);
    if (!lengths.ok()) {
      return ToGrpc(*context, About(absl::StrCat("dataset ", Quoted(request->dataset())), lengths.status()));
    }
    v1::GetLengthsResponse response;
    for (uint64_t place = places.first; place < places.end(); ++place) response.add_ids(samples.IdAt(place));
    response.mutable_lengths()->Add(lengths->begin(), lengths->end());
    if (!writer->Write(response)) return grpc::Status::CANCELLED;
  }
  return grpc::Status::OK;
}

}  // namespace shardfeed::server
