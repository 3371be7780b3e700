#ifndef SHARDFEED_SERVER_STREAM_SOURCE_SOURCE_READER_H_
#define SHARDFEED_SERVER_STREAM_SOURCE_SOURCE_READER_H_

#include <deque>
#include <memory>
#include <optional>

#include "server/batch/gatherer.h"
#include "server/plan/mixture_order.h"
#include "server/stream/source/expanded_files.h"
#include "server/stream/source/prefetcher.h"
#include "server/stream/source/read_ahead.h"

namespace shardfeed::server {

// A stream's place among its job's.
struct Company {
  std::optional<uint64_t> team;  // As for SharedOrder::RoomOf.
  uint64_t streams = 1;
};

// Has one of a stream's sources fetched and decoded ahead, and gathers from it. One thread at a time.
class SourceReader {
 public:
  // `schedule` has a batch. It is the stream's own, or if that can't be known ahead one that takes every sample.
  SourceReader(const Resources& resources, std::shared_ptr<const ResolvedView> view,
               const std::shared_ptr<SharedOrder>& order, const Schedule& schedule, const Company& company);

  // Call it first. It fails if the disk cache is too small for the order.
  absl::Status Begin() { return expanded_ ? expanded_->Begin() : absl::OkStatus(); }

  // One for each batch that is made at the same time.
  Gatherer& gatherer(size_t worker);

  ReadAhead& read_ahead() { return read_ahead_; }
  const ReadAhead& read_ahead() const { return read_ahead_; }
  uint64_t identity() const { return identity_; }  // Equal only where the same id gives the same values.
  const std::shared_ptr<DecodeMeter>& meter() const { return pass_->meter; }
  double DecodesPerUnit() const { return pass_->meter->DecodesPerUnit(); }

  // For a stream whose schedule it has. The second is as ReadAhead::ClaimPools.
  void Prefetch(uint64_t batch);
  Claims Enter(const Step& step, absl::FunctionRef<bool()> can_wait);

  // For one that may read any of some positions next.
  void MoveTo(const MixtureOrder::Reach& reach);

  // `epoch` is known only for a batch of its own schedule.
  Claims ClaimBatch(const BatchPlan& plan, std::optional<uint64_t> epoch);

  void Pause();

 private:
  void SetPass(uint64_t epoch);

  const Resources resources_;
  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const uint64_t identity_;
  const Schedule schedule_;
  const uint64_t streams_;
  std::shared_ptr<const Epoch> pass_;
  ReadAhead read_ahead_;
  std::deque<Gatherer> gatherers_;
  std::optional<Prefetcher> prefetcher_;
  std::optional<ExpandedFiles> expanded_;
  std::optional<MixtureOrder::Reach> claimed_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_SOURCE_SOURCE_READER_H_
