#ifndef SHARDFEED_SERVER_STREAM_PRODUCER_H_
#define SHARDFEED_SERVER_STREAM_PRODUCER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "server/plan/state.h"
#include "server/stream/admission.h"
#include "server/stream/batch_queue.h"
#include "server/stream/read_ahead.h"
#include "server/stream/shares.h"
#include "server/stream/stream_record.h"

namespace shardfeed::server {

// What a producer knows of its stream beside the schedule.
struct StreamContext {
  State origin;  // Any state of the order.
  bool was_resumed = false;
  std::optional<uint64_t> team;  // As for SharedOrder::RoomOf.
  std::shared_ptr<const StreamRecord> record;
  bool shares_memory = false;
  uint64_t streams_in_job = 1;
  Shares::Seat* seat = nullptr;  // Outlives the producer.
};

// Makes a schedule's batches, in order, on a thread of its own. It stops at the first error.
class Producer {
 public:
  // Reserves the stream's memory. `schedule` has a batch.
  static absl::StatusOr<std::unique_ptr<Producer>> Start(const Machinery& machinery, Admission& admission,
                                                         std::shared_ptr<const ResolvedView> view,
                                                         std::shared_ptr<SharedOrder> order, const Schedule& schedule,
                                                         StreamContext context);

  // Waits for the batch that is being read.
  ~Producer();

  // Nothing if the next is not ready within `timeout`.
  std::optional<absl::StatusOr<ReadyBatch>> Next(std::chrono::milliseconds timeout) { return queue_->Pop(timeout); }

  // Null unless it was asked to share memory, and could.
  const std::shared_ptr<const SharedSlots>& shared_slots() const { return queue_->shared_slots(); }

 private:
  struct Planned;

  Producer(const Machinery& machinery, std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
           const Schedule& schedule, StreamContext context);

  void Run();
  Planned Plan(uint64_t batch);
  absl::StatusOr<ReadyBatch> Read(uint64_t number, Planned planned);

  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Schedule schedule_;
  StreamContext context_;
  ReadAhead read_ahead_;
  Gatherer gatherer_;
  std::shared_ptr<const Epoch> epoch_;  // Of the last batch planned.
  std::shared_ptr<BatchQueue> queue_;
  std::thread thread_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_PRODUCER_H_
