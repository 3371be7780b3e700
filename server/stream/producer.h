#ifndef SHARDFEED_SERVER_STREAM_PRODUCER_H_
#define SHARDFEED_SERVER_STREAM_PRODUCER_H_

#include <memory>
#include <optional>
#include <thread>

#include "server/plan/state.h"
#include "server/stream/admission.h"
#include "server/stream/batch_source.h"
#include "server/stream/job/shares.h"
#include "server/stream/job/stream_record.h"

namespace shardfeed::server {

// What a producer knows of its stream beside the source.
struct StreamContext {
  State origin;  // Any state of the order.
  bool was_resumed = false;
  std::shared_ptr<const StreamRecord> record;
  bool shares_memory = false;
  uint64_t streams_in_job = 1;
  Shares::Seat* seat = nullptr;  // Outlives the producer.
  uint64_t largest_batch = UINT64_MAX;
  bool passes_over_bad = false;
};

// Makes a source's batches, and queues them in order. It plans on a thread of its own, and collates several at once on
// that and the shared ones if its job leaves cores free. It stops at the first error.
class Producer {
 public:
  // Reserves the stream's memory.
  static absl::StatusOr<std::unique_ptr<Producer>> Start(const Resources& resources, Admission& admission,
                                                         std::unique_ptr<BatchSource> source, StreamContext context);

  // Waits for the batches that are being read.
  ~Producer();

  // Nothing if the next is not ready within `timeout`.
  std::optional<absl::StatusOr<ReadyBatch>> Next(std::chrono::milliseconds timeout) { return queue_->Pop(timeout); }

  bool has_next() const { return queue_->has_batch(); }

  // Null unless it was asked to share memory, and could.
  const std::shared_ptr<const SharedSlots>& shared_slots() const { return queue_->shared_slots(); }

 private:
  Producer(std::unique_ptr<BatchSource> source, StreamContext context, BatchQueue::Room room, ThreadPool& threads,
           size_t workers);

  void Run();
  bool WaitForSlot();
  bool CollateAll(std::vector<absl::StatusOr<PlannedBatch>> planned);

  const std::unique_ptr<BatchSource> source_;
  StreamContext context_;
  const std::shared_ptr<BatchQueue> queue_;
  ThreadPool& threads_;
  const size_t workers_;
  std::thread thread_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_PRODUCER_H_
