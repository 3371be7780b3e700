#include "server/rpc/feed_service.h"

#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "server/dataset/statistics.h"
#include "server/stream/warming.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<Batching> BatchingOf(const v1::Batching& message) {
  if (!v1::Batching::Overlong_IsValid(message.overlong())) {
    return InvalidArgument("this daemon does not know that --overlong; upgrade it");
  }
  return Batching{SF_OPTIONAL(message, min_length),         SF_OPTIONAL(message, max_length),
                  SF_OPTIONAL(message, max_tokens),         SF_OPTIONAL(message, max_batch_size),
                  SF_OPTIONAL(message, batch_multiple),     SF_OPTIONAL(message, pack),
                  SF_OPTIONAL(message, end_token),          SF_OPTIONAL(message, span_samples),
                  static_cast<Overlong>(message.overlong())};
}

Asker AskerOf(const Caller& caller, const v1::View& view) {
  return {caller, SF_OPTIONAL(view, identity), {view.versions().begin(), view.versions().end()}};
}

absl::StatusOr<StreamRequest> RequestOf(const v1::StreamRequest& message, const Caller& caller) {
  constexpr size_t kLongestName = 256;
  constexpr uint64_t kGreatestAge = uint64_t{1} << 40;
  if (std::max(message.job().size(), message.run().size()) > kLongestName) {
    return InvalidArgument("the job's name or run id is over ", kLongestName, " bytes long; shorten it");
  }
  StreamRequest request{
      .dataset = message.dataset(),
      .job = message.job(),
      .run = message.run(),
      .order = {.state = SF_OPTIONAL(message, state),
                .epoch = SF_OPTIONAL(message, epoch),
                .seed = SF_OPTIONAL(message, seed),
                .shuffle_bytes = SF_OPTIONAL(message, shuffle_bytes),
                .lanes = SF_OPTIONAL(message, lanes),
                .skip_samples = message.skip_samples(),
                .max_samples = SF_OPTIONAL(message, max_samples),
                .new_files = static_cast<NewFiles>(message.new_files()),
                .on_change = static_cast<OnChange>(message.on_change()),
                .shuffle_files = SF_OPTIONAL(message, shuffle_files)},
      .sharding = {message.rank(), SF_OPTIONAL(message, world_size).value_or(1),
                   SF_OPTIONAL(message, batch_size).value_or(message.batching().has_max_tokens() ? 1 : 32)},
      .worker_id = message.worker_id(),
      .num_workers = SF_OPTIONAL(message, num_workers).value_or(1),
      .epochs = SF_OPTIONAL(message, epochs).value_or(1),
      .skip_steps = SF_OPTIONAL(message, skip_steps),
      .max_batches = SF_OPTIONAL(message, max_batches).value_or(kSaturated),
      .client_reports = message.reports_progress(),
      .open_ended = message.open_ended(),
      .asker = AskerOf(caller, message.view()),
      .count_steps = message.count_steps(),
      .end_epoch = SF_OPTIONAL(message, end_epoch),
      .pins_version = message.pins_version(),
      .max_bad_samples = message.max_bad_samples(),
      .ranks_expected = message.ranks_expected(),
      .host = message.host().substr(0, kLongestName),
      .age = std::chrono::milliseconds(std::min(message.age_milliseconds(), kGreatestAge)),
  };
  if (!v1::NewFiles_IsValid(message.new_files()) || !v1::OnChange_IsValid(message.on_change())) {
    return InvalidArgument("this daemon does not know that --new-files or --on-change; upgrade it");
  }
  if (request.asker.versions.size() > kMostSources) {
    return InvalidArgument("it has too many versions; give one for each source");
  }
  if (message.has_batch_size() && message.batching().has_max_tokens()) {
    return InvalidArgument("the request has both a batch size and --max-tokens; keep one, or use --max-batch-size");
  }
  SF_ASSIGN_OR_RETURN(request.batching, BatchingOf(message.batching()));
  SF_ASSIGN_OR_RETURN(request.view, FromProto(message.view()));
  SF_ASSIGN_OR_RETURN(request.order.shuffle, FromProto(message.shuffle()));
  SF_ASSIGN_OR_RETURN(request.sharding.tail, FromProto(message.tail()));
  return request;
}

}  // namespace

FeedService::FeedService(Gate& gate, Feed& feed, SlotSocket& slot_socket)
    : gate_(gate), feed_(feed), slot_socket_(slot_socket) {
  ServeFrames("Stream", &FeedService::AnswerStream);
  ServeFrames("Fetch", &FeedService::AnswerFetch);
}

// This is what the generated WithSplitStreamingMethod classes do, with another type of response.
template <typename Request>
void FeedService::ServeFrames(const char* method,
                              absl::Status (FeedService::*answer)(const Request&, const Caller&, FrameSink&)) {
  const auto handle = [this, answer](grpc::ServerContext* context,
                                     grpc::ServerSplitStreamer<Request, grpc::ByteBuffer>* call) {
    return gate_.Serve(*context, [&](const Caller& caller) {
      Request request;
      if (!call->Read(&request)) {
        return context->IsCancelled()
                   ? absl::CancelledError()
                   : InvalidArgument("the request can't be parsed; send one message of the method's type");
      }
      FrameSink sink(*context, [call](const grpc::ByteBuffer& frame, grpc::WriteOptions options) {
        return call->Write(frame, options);
      });
      return (this->*answer)(request, caller, sink);
    });
  };
  const int index = Request::descriptor()->file()->FindServiceByName("Feed")->FindMethodByName(method)->index();
  MarkMethodStreamed(index, new grpc::internal::SplitServerStreamingHandler<Request, grpc::ByteBuffer>(handle));
}

absl::Status FeedService::AnswerStream(const v1::StreamRequest& message, const Caller& caller, FrameSink& sink) {
  SF_ASSIGN_OR_RETURN(StreamRequest request, RequestOf(message, caller));
  request.peer = sink.Peer();
  sink.LendThrough(slot_socket_.Claim(message.shared_memory_ticket()));
  return feed_.Stream(request, sink);
}

absl::Status FeedService::AnswerFetch(const v1::FetchRequest& message, const Caller& caller, FrameSink& sink) {
  SF_ASSIGN_OR_RETURN(const View view, FromProto(message.view()));
  return feed_.Fetch({message.dataset(),
                      view,
                      {message.ids().begin(), message.ids().end()},
                      message.within_subset(),
                      AskerOf(caller, message.view())},
                     sink);
}

// Only a stream's own client knows its id.
grpc::Status FeedService::Report(grpc::ServerContext* context, const v1::ReportRequest* request, v1::ReportResponse*) {
  constexpr uint64_t kLongestWait = uint64_t{1} << 50;
  return gate_.Serve(*context, [&](const Caller&) {
    if (const std::shared_ptr<StreamRecord> record = feed_.registry().Find(request->stream_id())) {
      record->NoteReport({request->batches(), request->samples(), request->size_bytes()},
                         std::chrono::microseconds(std::min(request->waited_microseconds(), kLongestWait)),
                         StreamRecord::Clock::now());
    }
    return absl::OkStatus();
  });
}

grpc::Status FeedService::GetSharedMemorySocket(grpc::ServerContext* context, const v1::GetSharedMemorySocketRequest*,
                                                v1::GetSharedMemorySocketResponse* response) {
  return gate_.Serve(*context, [&](const Caller&) {
    response->set_abstract_name(slot_socket_.abstract_name());
    if (!slot_socket_.path().empty()) response->set_path_suffix(SlotSocket::kPathSuffix);
    return absl::OkStatus();
  });
}

grpc::Status FeedService::PinVersion(grpc::ServerContext* context, const v1::PinVersionRequest* message,
                                     v1::PinVersionResponse* response) {
  return gate_.Serve(*context, [&](const Caller& caller) {
    SF_ASSIGN_OR_RETURN(const StreamRequest request, RequestOf(message->stream(), caller));
    SF_RETURN_IF_ERROR(request.sharding.Validate());
    if (request.view.mixture.sources.empty()) SF_RETURN_IF_ERROR(CheckAllowed(caller, request.dataset));
    for (const auto& [name, weight] : request.view.mixture.sources) {
      SF_RETURN_IF_ERROR(CheckAllowed(caller, name));
    }
    const Pins::Arrival arrival = Pins::Arrival::Of(request);
    const Pins::Clock::time_point now = Pins::Clock::now();
    SF_ASSIGN_OR_RETURN(const Pins::Hold hold,
                        request.asker.versions.empty()
                            ? Pins::Hold{feed_.pins().Find(arrival, now)}
                            : feed_.pins().Enter(arrival, request.asker.versions, message->is_firm(), now));
    response->mutable_versions()->Add(hold.versions.begin(), hold.versions.end());
    return absl::OkStatus();
  });
}

template <typename Request>
grpc::Status FeedService::WithView(grpc::ServerContext& context, const Request& request,
                                   absl::FunctionRef<absl::Status(const Selection&)> answer, Gate::Need need) {
  return gate_.Serve(context, need, [&](const Caller& caller) {
    SF_ASSIGN_OR_RETURN(const std::unique_ptr<Shares::Seat> seat, feed_.shares().Enter({caller.token}));
    const CoreMeter::Scope scope(seat->meter());
    if (!CoreMeter::WaitForQuota([&] { return !context.IsCancelled(); })) return ClientLeft();
    SF_ASSIGN_OR_RETURN(const View view, FromProto(request.view()));
    FrameSink sink(context, nullptr);
    SF_ASSIGN_OR_RETURN(const Selection selection,
                        feed_.Resolve(request.dataset(), view, AskerOf(caller, request.view()), sink));
    return About(selection.Subject(), answer(selection));
  });
}

grpc::Status FeedService::Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                                   v1::Schema* response) {
  return WithView(*context, *request, [&](const Selection& selection) {
    *response = ToProto(selection.Describe());
    for (const uint64_t version : selection.Versions()) response->add_versions(version);
    return absl::OkStatus();
  });
}

grpc::Status FeedService::GetStatistics(grpc::ServerContext* context, const v1::GetStatisticsRequest* request,
                                        v1::Statistics* response) {
  v1::DescribeRequest of_field;
  of_field.set_dataset(request->dataset());
  of_field.mutable_view()->add_fields(request->field());
  (*of_field.mutable_view()->mutable_field_views())[request->field()].set_unpack(true);
  return WithView(*context, of_field, [&](const Selection& selection) {
    if (selection.is_mixture()) return InvalidArgument("it is a mixture; name one of its sources");
    const Field& field = *selection.lead().fields()[0].field;
    const auto channels = StatisticsOf(selection.lead().dataset(), field, request->subset());
    SF_RETURN_IF_ERROR(About("field " + Quoted(field.name), channels.status()));
    for (size_t i = 0; i < channels->size(); ++i) {
      const Moments& moments = (*channels)[i];
      v1::Statistics::Channel& channel = *response->add_channels();
      channel.set_name(i < field.channel_names.size() ? ValidUtf8(field.channel_names[i]) : absl::StrCat(i));
      channel.set_count(moments.count);
      if (moments.count == 0) continue;
      channel.set_mean(moments.mean);
      channel.set_deviation(moments.deviation());
      channel.set_minimum(moments.least);
      channel.set_maximum(moments.most);
    }
    return absl::OkStatus();
  });
}

grpc::Status FeedService::Warm(grpc::ServerContext* context, const v1::WarmRequest* request,
                               grpc::ServerWriter<v1::WarmProgress>* writer) {
  const auto warm = [&](const Selection& selection) {
    RateLimit reports(1, std::chrono::seconds(1));
    return server::Warm(selection, [&](uint64_t done, uint64_t total) {
      if (done < total && !reports.Allows(RateLimit::Clock::now())) return !context->IsCancelled();
      v1::WarmProgress progress;
      progress.set_done_bytes(done);
      progress.set_total_bytes(total);
      return writer->Write(progress);
    });
  };
  return WithView(*context, *request, warm, Gate::Need::kAdmin);
}

grpc::Status FeedService::GetLengths(grpc::ServerContext* context, const v1::GetLengthsRequest* request,
                                     grpc::ServerWriter<v1::GetLengthsResponse>* writer) {
  return WithView(*context, *request, [&](const Selection& selection) {
    for (const auto& [name, view, first_id] : selection.sources) {
      const SampleSet& samples = view->samples();
      for (uint64_t first = 0; first == 0 || first < samples.size(); first += kIdsInFrame) {
        if (!CoreMeter::WaitForQuota([&] { return !context->IsCancelled(); })) return ClientLeft();
        const IdRange places{first, std::min(kIdsInFrame, samples.size() - first)};
        SF_ASSIGN_OR_RETURN(const std::vector<uint64_t> lengths, view->Lengths(request->field(), places));
        v1::GetLengthsResponse response;
        for (uint64_t place = places.first; place < places.end(); ++place) {
          response.add_ids(first_id + samples.IdAt(place));
        }
        response.mutable_lengths()->Add(lengths.begin(), lengths.end());
        if (!writer->Write(response)) return absl::CancelledError();
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace shardfeed::server
