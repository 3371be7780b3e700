#ifndef SHARDFEED_SERVER_STREAM_PLAIN_SOURCE_H_
#define SHARDFEED_SERVER_STREAM_PLAIN_SOURCE_H_

#include <deque>
#include <memory>
#include <optional>

#include "server/stream/batch_source.h"
#include "server/stream/prefetcher.h"
#include "server/stream/read_ahead.h"

namespace shardfeed::server {

// Batches of one size, from one dataset.
class PlainSource : public BatchSource {
 public:
  // `schedule` has a batch.
  PlainSource(const Resources& resources, std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order,
              const Schedule& schedule, const Company& company);

  BatchBounds bounds() const override { return BoundBatch(*view_, schedule_.largest_batch()); }
  std::vector<SharedRoom*> Rooms() const override { return read_ahead_.Rooms(); }
  bool works_by_batch() const override { return read_ahead_.works_by_batch(); }
  void PlanAhead(uint64_t batches) override;
  void Pause() override;
  void Resume() override;
  absl::StatusOr<ReadyBatch> Read(BatchQueue& queue, Shares::Seat& seat, absl::FunctionRef<bool()> can_wait) override;

 private:
  struct Planned {
    Step step;
    std::shared_ptr<const Epoch> epoch;
    BatchPlan plan;
    Claims claims;
  };

  Planned Plan(uint64_t batch);

  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Schedule schedule_;
  const uint64_t streams_in_job_;
  ReadAhead read_ahead_;
  Gatherer gatherer_;
  std::optional<Prefetcher> prefetcher_;
  std::shared_ptr<const Epoch> epoch_;  // Of the last batch planned.
  std::deque<Planned> planned_;
  uint64_t next_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_PLAIN_SOURCE_H_
