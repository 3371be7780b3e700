#ifndef SHARDFEED_CLIENT_TRANSPORT_FRAME_CALL_H_
#define SHARDFEED_CLIENT_TRANSPORT_FRAME_CALL_H_

#include <google/protobuf/message.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <memory>
#include <string>

#include "client/transport/channel.h"

namespace shardfeed {

// A call that is answered with frames, which are read unparsed so that their data is copied only once.
// One thread at a time, except for Cancel.
class FrameCall {
 public:
  enum class Result : uint8_t { kFrame, kTimedOut, kEnded };

  // `method` is one of Feed's.
  FrameCall(const Channel& channel, const std::string& method, const google::protobuf::Message& request);
  FrameCall(const FrameCall&) = delete;
  ~FrameCall();

  Result Read(std::chrono::system_clock::time_point deadline);

  // After kFrame, until the next Read.
  grpc::ByteBuffer& frame() { return frame_; }

  // After kEnded.
  Outcome Finish();

  void Cancel() { context_.TryCancel(); }

 private:
  bool Await();

  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  grpc::ByteBuffer frame_;
  bool reading_ = false;
  bool finished_ = false;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_FRAME_CALL_H_
