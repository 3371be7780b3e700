#ifndef SHARDFEED_SERVER_STREAM_MIXTURE_SOURCE_H_
#define SHARDFEED_SERVER_STREAM_MIXTURE_SOURCE_H_

#include <deque>
#include <memory>
#include <optional>

#include "server/plan/span_walk.h"
#include "server/stream/batch_source.h"
#include "server/stream/mixture_plan.h"
#include "server/stream/prefetcher.h"
#include "server/stream/read_ahead.h"

namespace shardfeed::server {

// Batches from a MixturePlan: of one size from a mixture, or dealt from spans.
class MixtureSource : public BatchSource {
 public:
  // Takes the stream's first deal. `schedule` is set unless it goes by spans. It gives up planning, now and later, once
  // `is_wanted` returns false. Null if there is no batch.
  static absl::StatusOr<std::unique_ptr<MixtureSource>> Start(const Resources& resources, Selection selection,
                                                              LengthPolicy policy,
                                                              std::shared_ptr<MixturePlan> mixture_plan,
                                                              const std::optional<Schedule>& schedule,
                                                              const Sharding& sharding, const Extent& extent,
                                                              const Company& company, std::function<bool()> is_wanted);

  // Until the first batch is planned.
  const Step& first_step() const { return (*next_)->step; }

  BatchBounds bounds() const override;
  std::vector<SharedRoom*> Rooms() const override;
  bool works_by_batch() const override;
  void PlanAhead(uint64_t batches) override;
  void Pause() override;
  void Resume() override;
  absl::StatusOr<ReadyBatch> Read(BatchQueue& queue, Shares::Seat& seat, absl::FunctionRef<bool()> can_wait) override;

 private:
  // Reads ahead in one source as a lone rank would, since any rank may need any of a stretch's samples.
  struct SourceReader {
    SourceReader(const Resources& resources, const std::shared_ptr<const ResolvedView>& view,
                 const std::shared_ptr<SharedOrder>& order, const Extent& extent, const Company& company);

    void MoveTo(const MixtureOrder::Reach& reach);

    const std::shared_ptr<const ResolvedView> view;
    const std::shared_ptr<SharedOrder> order;
    const uint64_t identity;
    const Schedule schedule;
    ReadAhead read_ahead;
    Gatherer gatherer;
    std::optional<Prefetcher> prefetcher;
    std::optional<MixtureOrder::Reach> claimed;
    std::shared_ptr<const Epoch> pass;
  };

  struct Planned {
    Deal deal;
    BatchParts parts;
    std::vector<size_t> sources;  // Of the parts.
    Claims claims;
  };

  MixtureSource(Selection selection, LengthPolicy policy, std::shared_ptr<MixturePlan> mixture_plan,
                const std::optional<Schedule>& schedule, const Sharding& sharding);

  absl::StatusOr<std::optional<Deal>> NextDeal();
  std::vector<MixtureOrder::Reach> ReachOf(const Deal& deal) const;
  Planned Plan(Deal deal);
  void Claim(Planned& planned);

  const Selection selection_;
  const LengthPolicy policy_;
  const std::shared_ptr<MixturePlan> mixture_plan_;
  const std::optional<Schedule> schedule_;
  const Sharding sharding_;
  MixturePlan::Reader reader_;
  std::optional<SpanWalk> walk_;
  uint64_t dealt_ = 0;
  std::deque<SourceReader> sources_;
  absl::StatusOr<std::optional<Deal>> next_;
  std::deque<Planned> planned_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_MIXTURE_SOURCE_H_
