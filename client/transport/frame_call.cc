#include "client/transport/frame_call.h"

namespace shardfeed {

FrameCall::FrameCall(const Channel& channel, const std::string& method, const google::protobuf::Message& request)
    : call_(grpc::GenericStub(channel.grpc).PrepareCall(&context_, "/shardfeed.v1.Feed/" + method, &queue_)) {
  channel.Authorize(context_);
  call_->StartCall(this);
  if (!Await()) return;
  const grpc::Slice bytes(request.SerializeAsString());
  call_->WriteLast(grpc::ByteBuffer(&bytes, 1), grpc::WriteOptions(), this);
  Await();  // If it failed, so does the first read.
}

FrameCall::~FrameCall() {
  if (!finished_) {
    Cancel();
    if (reading_) Await();
    Finish();
  }
  queue_.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) continue;
}

// One operation is pending at a time, so its tag says nothing.
bool FrameCall::Await() {
  void* tag = nullptr;
  bool ok = false;
  return queue_.Next(&tag, &ok) && ok;
}

FrameCall::Result FrameCall::Read(std::chrono::system_clock::time_point deadline) {
  if (!std::exchange(reading_, true)) call_->Read(&frame_, this);
  void* tag = nullptr;
  bool ok = false;
  if (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::TIMEOUT) return Result::kTimedOut;
  reading_ = false;
  return ok ? Result::kFrame : Result::kEnded;
}

Outcome FrameCall::Finish() {
  grpc::Status status;
  call_->Finish(&status, this);
  Await();
  finished_ = true;
  return Outcome::Of(status, context_);
}

}  // namespace shardfeed
