#ifndef SHARDFEED_SERVER_RPC_FRAME_SINK_H_
#define SHARDFEED_SERVER_RPC_FRAME_SINK_H_

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "server/rpc/slot_lender.h"
#include "server/stream/feed.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed::server {

// Writes an answer as frames. With no writer it drops what it is given.
class FrameSink : public Sink {
 public:
  using Writer = std::function<bool(const grpc::ByteBuffer&, grpc::WriteOptions)>;

  FrameSink(grpc::ServerContext& context, Writer write) : context_(context), write_(std::move(write)) {}

  // From now on a batch that lies in a shared slot is lent, and not sent.
  void LendThrough(std::shared_ptr<SlotLender> lender) { lender_ = std::move(lender); }

  // The client's address.
  std::string Peer() const;

  bool IsOpen() override;
  bool SharesMemory() override { return lender_ != nullptr; }
  bool Start(const StreamStart& start) override;
  bool Warn(const std::string& text) override;
  bool Send(const ReadyBatch& batch) override;
  void ExpectMore() override { expects_more_ = true; }
  void Cut() override { context_.TryCancel(); }

 private:
  bool Write(const v1::Frame& frame, std::shared_ptr<const std::byte> data = nullptr, uint64_t size = 0);

  grpc::ServerContext& context_;
  const Writer write_;
  bool expects_more_ = false;
  std::shared_ptr<SlotLender> lender_;
  std::atomic<bool> is_lending_ = false;
};

// Larger messages are slower, and a stock client takes none over 4 MiB.
inline constexpr uint64_t kDataInFrame = 1 << 20;
inline constexpr uint64_t kIdsInFrame = 1 << 16;

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_FRAME_SINK_H_
