#ifndef SHARDFEED_SERVER_STREAM_BATCH_SOURCE_H_
#define SHARDFEED_SERVER_STREAM_BATCH_SOURCE_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/stream/batch_queue.h"
#include "server/stream/shared_order.h"
#include "server/stream/shares.h"

namespace shardfeed::server {

// What one stream reads, batch after batch. It has at least one. One thread at a time.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  virtual BatchBounds bounds() const = 0;

  // What must be reserved before anything is planned.
  virtual std::vector<SharedRoom*> Rooms() const = 0;

  // Whether it claims units batch by batch, so that it pays to plan several.
  virtual bool works_by_batch() const = 0;

  // Plans the next batch, and as many after it, and has their data fetched and decoded.
  virtual void PlanAhead(uint64_t batches) = 0;

  // Gives up its read-ahead, and takes it up again.
  virtual void Pause() = 0;
  virtual void Resume() = 0;

  // The next batch, without its state. `can_wait` is as for ReadAhead::ClaimPools.
  virtual absl::StatusOr<ReadyBatch> Read(BatchQueue& queue, Shares::Seat& seat,
                                          absl::FunctionRef<bool()> can_wait) = 0;
};

// A stream's place among its job's.
struct Company {
  std::optional<uint64_t> team;  // As for SharedOrder::RoomOf.
  uint64_t streams = 1;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_BATCH_SOURCE_H_
