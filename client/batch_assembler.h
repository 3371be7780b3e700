#ifndef SHARDFEED_CLIENT_BATCH_ASSEMBLER_H_
#define SHARDFEED_CLIENT_BATCH_ASSEMBLER_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "common/buffer_recycler.h"
#include "shardfeed/batch.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// Joins one call's frames into batches, and checks that they hold together. One thread at a time.
class BatchAssembler {
 public:
  // `recycler` outlives it.
  explicit BatchAssembler(BufferRecycler& recycler) : recycler_(recycler) {}

  // Returns the batch that the frame completes, if any.
  absl::StatusOr<std::optional<Batch>> Add(grpc::ByteBuffer& frame);

  // The last frame, without its data.
  const v1::Frame& message() const { return message_; }

  // The last batch's size.
  uint64_t batch_bytes() const { return header_.size_bytes(); }

 private:
  absl::StatusOr<Batch> Complete();

  BufferRecycler& recycler_;
  v1::Frame message_;
  v1::BatchHeader header_;
  std::vector<uint64_t> ids_;
  std::shared_ptr<Buffer> bytes_;  // Null between batches.
  uint64_t filled_ = 0;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_BATCH_ASSEMBLER_H_
