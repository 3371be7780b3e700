#ifndef SHARDFEED_SERVER_STREAM_MIXTURE_PLAN_H_
#define SHARDFEED_SERVER_STREAM_MIXTURE_PLAN_H_

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "server/plan/mixture_order.h"
#include "server/plan/span.h"
#include "server/stream/shared_order.h"
#include "server/view/length_policy.h"

namespace shardfeed::server {

// An order over all of a request's sources, and its spans if it has any. A dataset is a mixture of one source.
// Its streams share it. Thread-safe.
class MixturePlan {
 public:
  // There is an order for each source. It keeps as many of the latest spans as fit in `spare_bytes`, or two.
  MixturePlan(Selection selection, std::vector<std::shared_ptr<SharedOrder>> orders, MixtureOrder mixture,
              LengthPolicy policy, uint64_t seed, uint64_t spare_bytes);

  const MixtureOrder& mixture() const { return mixture_; }
  const std::shared_ptr<SharedOrder>& order(size_t source) const { return orders_[source]; }
  SharedRoom& span_room() { return span_room_; }

  // Finds ids by position, and is quickest if those rise. One thread at a time.
  class Reader {
   public:
    explicit Reader(MixturePlan& plan) : plan_(plan), sources_(plan.orders_.begin(), plan.orders_.end()) {}

    uint64_t IdAt(uint64_t epoch, uint64_t position);

   private:
    MixturePlan& plan_;
    std::pair<uint64_t, uint64_t> stretch_;
    std::vector<MixtureOrder::Draw> draws_;
    std::vector<OrderReader> sources_;
  };

  uint64_t spans() const { return DivideRoundingUp(mixture_.epoch_samples(), policy_.span_samples()); }
  IdRange PositionsOf(IdRange spans) const;

  absl::StatusOr<std::shared_ptr<const Span>> GetSpan(uint64_t epoch, uint64_t number, Reader& reader);

  // Plans all of an epoch's spans. It ends as Cancelled once `is_wanted` returns false.
  absl::StatusOr<uint64_t> CountUnits(uint64_t epoch, ThreadPool& threads, absl::FunctionRef<bool()> is_wanted);

 private:
  struct Slot {
    std::once_flag once;
    absl::StatusOr<Span> span;
  };

  absl::StatusOr<Span> Plan(uint64_t epoch, uint64_t number, Reader& reader) const;

  const Selection selection_;
  const std::vector<std::shared_ptr<SharedOrder>> orders_;
  const MixtureOrder mixture_;
  const LengthPolicy policy_;
  const uint64_t seed_;
  size_t most_kept_ = 0;
  SharedRoom span_room_;
  std::mutex mutex_;
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<Slot>> slots_;
  std::deque<std::shared_ptr<Slot>> kept_;
  std::mutex count_mutex_;
  std::optional<std::pair<uint64_t, uint64_t>> counted_;  // The last epoch that was, and its units.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_MIXTURE_PLAN_H_
