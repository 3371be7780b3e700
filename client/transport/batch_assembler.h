#ifndef SHARDFEED_CLIENT_TRANSPORT_BATCH_ASSEMBLER_H_
#define SHARDFEED_CLIENT_TRANSPORT_BATCH_ASSEMBLER_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "client/transport/raw_batch.h"
#include "client/transport/slot_borrower.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// Joins one call's frames into batches, and checks that they hold together. One thread at a time.
class BatchAssembler {
 public:
  // Both outlive it. `borrower` is null if the call shares no memory.
  BatchAssembler(const Allocator& allocate, SlotBorrower* borrower) : allocate_(allocate), borrower_(borrower) {}

  // Returns the batch that the frame completes, if any.
  absl::StatusOr<std::optional<RawBatch>> Add(grpc::ByteBuffer& frame);

  // The last frame, without its data.
  const v1::Frame& message() const { return message_; }

 private:
  absl::Status Begin();

  const Allocator& allocate_;
  SlotBorrower* const borrower_;
  v1::Frame message_;
  std::optional<RawBatch> batch_;  // Empty between batches.
  uint64_t filled_ = 0;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_BATCH_ASSEMBLER_H_
