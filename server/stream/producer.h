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

namespace shardfeed::server {

// Makes a schedule's batches, in order, on a thread of its own. It stops at the first error.
class Producer {
 public:
  // Reserves the stream's memory. `schedule` has a batch, and `origin` is any state of the order.
  static absl::StatusOr<std::unique_ptr<Producer>> Start(const Machinery& machinery, Admission& admission,
                                                         std::shared_ptr<const ResolvedView> view,
                                                         std::shared_ptr<SharedOrder> order, const Schedule& schedule,
                                                         State origin);

  // Waits for the batch that is being read.
  ~Producer();

  // Nothing if the next is not ready within `timeout`.
  std::optional<absl::StatusOr<ReadyBatch>> Next(std::chrono::milliseconds timeout) { return queue_->Pop(timeout); }

 private:
  struct Planned;

  Producer(const Machinery& machinery, std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
           const Schedule& schedule, State origin);

  void Run();
  Planned Plan(uint64_t batch);
  absl::StatusOr<ReadyBatch> Read(Planned planned);

  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Schedule schedule_;
  State state_;
  ReadAhead read_ahead_;
  Gatherer gatherer_;
  std::shared_ptr<const Epoch> epoch_;  // Of the last batch planned.
  std::shared_ptr<BatchQueue> queue_;
  std::thread thread_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_PRODUCER_H_
