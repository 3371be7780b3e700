#ifndef SHARDFEED_SERVER_STREAM_BATCH_SOURCE_H_
#define SHARDFEED_SERVER_STREAM_BATCH_SOURCE_H_

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/batch/packed_tensors.h"
#include "server/plan/span_walk.h"
#include "server/stream/batch_queue.h"
#include "server/stream/mixture_plan.h"
#include "server/stream/source/source_reader.h"

namespace shardfeed::server {

// A batch from when it is planned until it has been collated.
struct PlannedBatch {
  Deal deal;
  std::vector<uint64_t> ids;
  BatchParts parts;
  std::vector<size_t> sources;  // Of the parts.
  Claims claims;
  bool is_last = false;
  uint64_t left_out = 0;  // As in a ReadyBatch.
  std::vector<BadSample> unmeasured;
  std::vector<double> passes;  // By source, in a mixture.
};

// What one stream reads, batch after batch: of one size, or dealt from spans. One thread at a time, but for Collate.
class BatchSource {
 public:
  struct Assignment {
    std::optional<Schedule> schedule;  // Unless it goes by spans.
    Sharding sharding;
    Extent extent;
    Company company;
    std::function<bool()> is_wanted;  // It gives up planning once this returns false.
    uint64_t max_bad_samples = 0;
  };

  BatchSource(const Resources& resources, Selection selection, LengthPolicy policy, std::shared_ptr<MixturePlan> plan,
              Assignment assignment);

  // With a lazy policy, call this first, and reserve the Rooms().
  absl::Status OpenSources();

  // In the first epoch, if it goes by spans.
  absl::StatusOr<uint64_t> CountUnits();

  // Takes the stream's first deal. False if there is no batch.
  absl::StatusOr<bool> Begin();

  const Phases& phases() const { return plan_->mixture().phases(); }

  // Until the first batch is planned.
  const Step& first_step() const { return (*next_)->step; }

  BatchBounds bounds() const;

  // What must be reserved before anything is planned.
  std::vector<SharedRoom*> Rooms() const;

  // Whether it claims units batch by batch, so that it pays to plan several.
  bool works_by_batch() const;

  // Plans the next batch, and as many after it, and has their data fetched and decoded.
  void PlanAhead(uint64_t batches);

  // Gives up its read-ahead, and takes it up again.
  void Pause();
  void Resume();

  // The next batch that has been planned, for one of those who collate at the same time. `can_wait` is as for
  // ReadAhead::ClaimPools.
  absl::StatusOr<PlannedBatch> Take(size_t worker, absl::FunctionRef<bool()> can_wait);

  // As BatchQueue::Fill, and leaves the state to the caller. Batches of different workers may be collated at once,
  // while nothing else is called.
  absl::StatusOr<ReadyBatch> Collate(PlannedBatch& planned, BatchQueue& queue, bool may_borrow,
                                     bool passes_over_bad) const;

 private:
  // What the spans that it has reached in an epoch have left out.
  struct Reached {
    uint64_t epoch = 0;
    uint64_t end = 0;  // The first span that it has not.
    uint64_t left_out = 0;
    uint64_t bad = 0;
  };

  // Whether it knows ahead which of its source's samples it takes. In a mixture or a span any rank may take any.
  bool reads_own_share() const { return schedule_ && !selection_.is_mixture(); }

  absl::Status AddSources(const std::vector<MixtureOrder::Reach>& first);
  absl::StatusOr<std::shared_ptr<const Span>> GetSpan(uint64_t epoch, uint64_t number);
  absl::StatusOr<EncodedSamples> Encode(uint64_t epoch, IdRange positions, std::vector<uint64_t> ids);
  absl::StatusOr<std::optional<Deal>> NextDeal();
  std::vector<MixtureOrder::Reach> ReachOf(const Deal& deal) const;
  PlannedBatch Plan(Deal deal);
  std::vector<uint64_t> PlacesOf(const Deal& deal) const;
  std::vector<uint64_t> DrawsOf(const Deal& deal) const;
  std::vector<uint64_t> SeedsOf(const Deal& deal, std::span<const uint64_t> ids) const;
  void Shape(const Deal& deal, std::span<const Item> items, std::span<const size_t> sources, BatchParts& parts) const;
  void Supply(const Deal& deal, BatchParts& parts, std::span<const size_t> sources) const;
  void Cut(std::span<const Item> items, std::span<const size_t> sources, BatchParts& parts) const;
  BatchParts PartsOf(const PlannedBatch& planned, std::span<const size_t> samples) const;
  absl::StatusOr<ReadyBatch> FillAroundBad(const PlannedBatch& planned, BatchQueue& queue, bool may_borrow) const;
  void CountTokens(const PlannedBatch& planned, std::span<const uint64_t> lengths, ReadyBatch& batch) const;
  void Claim(PlannedBatch& planned);

  const Resources resources_;
  const Selection selection_;
  const LengthPolicy policy_;
  const std::shared_ptr<MixturePlan> plan_;
  const Assignment assignment_;
  const std::optional<Schedule>& schedule_ = assignment_.schedule;
  const Sharding& sharding_ = assignment_.sharding;
  MixturePlan::Reader reader_;
  std::optional<SpanWalk> walk_;
  Reached reached_;
  std::vector<BadSample> unmeasured_;  // That no batch has yet been given.
  uint64_t dealt_ = 0;
  uint64_t taken_ = 0;
  std::deque<SourceReader> sources_;
  absl::StatusOr<std::optional<Deal>> next_;
  std::deque<PlannedBatch> planned_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_BATCH_SOURCE_H_
