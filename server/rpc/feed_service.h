#ifndef SHARDFEED_SERVER_RPC_FEED_SERVICE_H_
#define SHARDFEED_SERVER_RPC_FEED_SERVICE_H_

#include <grpcpp/grpcpp.h>

#include "server/rpc/frame_sink.h"
#include "server/rpc/gate.h"
#include "server/rpc/slot_socket.h"
#include "server/stream/feed.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed::server {

// Translates between gRPC and Feed.
class FeedService final : public v1::Feed::Service {
 public:
  FeedService(Gate& gate, Feed& feed, SlotSocket& slot_socket);

  grpc::Status Report(grpc::ServerContext* context, const v1::ReportRequest* request,
                      v1::ReportResponse* response) override;
  grpc::Status PinVersion(grpc::ServerContext* context, const v1::PinVersionRequest* message,
                          v1::PinVersionResponse* response) override;
  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                        v1::Schema* response) override;
  grpc::Status GetStatistics(grpc::ServerContext* context, const v1::GetStatisticsRequest* request,
                             v1::Statistics* response) override;
  grpc::Status Warm(grpc::ServerContext* context, const v1::WarmRequest* request,
                    grpc::ServerWriter<v1::WarmProgress>* writer) override;
  grpc::Status GetLengths(grpc::ServerContext* context, const v1::GetLengthsRequest* request,
                          grpc::ServerWriter<v1::GetLengthsResponse>* writer) override;
  grpc::Status GetSharedMemorySocket(grpc::ServerContext* context, const v1::GetSharedMemorySocketRequest* request,
                                     v1::GetSharedMemorySocketResponse* response) override;

 private:
  // Makes a method answer with ready-made frames, so that a batch's bytes are not copied into messages.
  template <typename Request>
  void ServeFrames(const char* method, absl::Status (FeedService::*answer)(const Request&, const Caller&, FrameSink&));

  absl::Status AnswerStream(const v1::StreamRequest& message, const Caller& caller, FrameSink& sink);
  absl::Status AnswerFetch(const v1::FetchRequest& message, const Caller& caller, FrameSink& sink);

  // Calls `answer` with the view that a request names.
  template <typename Request>
  grpc::Status WithView(grpc::ServerContext& context, const Request& request,
                        absl::FunctionRef<absl::Status(const Selection&)> answer,
                        Gate::Need need = Gate::Need::kAnybody);

  Gate& gate_;
  Feed& feed_;
  SlotSocket& slot_socket_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_FEED_SERVICE_H_
