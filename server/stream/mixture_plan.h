#ifndef SHARDFEED_SERVER_STREAM_MIXTURE_PLAN_H_
#define SHARDFEED_SERVER_STREAM_MIXTURE_PLAN_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "server/plan/mixture_order.h"
#include "server/plan/span.h"
#include "server/stream/batch_queue.h"
#include "server/stream/encoded_samples.h"
#include "server/stream/source/shared_order.h"
#include "server/view/length_policy.h"

namespace shardfeed::server {

// What planning a span has found beside its units. Only a span whose lengths are found as it is reached has any.
struct PlannedSpan : Span {
  EncodedSamples encoded;
  uint64_t left_out = 0;
  std::vector<BadSample> bad;  // Those are left out too.
};

// An order over all of a request's sources, and its spans if it has any. A dataset is a mixture of one source.
// Its streams share it. Thread-safe.
class MixturePlan {
 public:
  // There is an order for each source. It keeps as many of the latest spans as fit in a small part of --memory, or two.
  MixturePlan(Selection selection, std::vector<std::shared_ptr<SharedOrder>> orders, MixtureOrder mixture,
              LengthPolicy policy, uint64_t seed, const Resources& resources);

  uint64_t seed() const { return seed_; }
  const MixtureOrder& mixture() const { return mixture_; }
  const std::shared_ptr<SharedOrder>& order(size_t source) const { return orders_[source]; }
  SharedRoom& span_room() { return span_room_; }

  // Finds ids by position, and is quickest if those rise. One thread at a time.
  class Reader {
   public:
    explicit Reader(MixturePlan& plan) : plan_(plan), sources_(plan.orders_.begin(), plan.orders_.end()) {}

    uint64_t IdAt(uint64_t epoch, uint64_t position);

    // Replaces each position by its id.
    void ToIds(uint64_t epoch, std::span<uint64_t> positions);

   private:
    MixturePlan& plan_;
    std::pair<uint64_t, uint64_t> stretch_;
    std::vector<MixtureOrder::Draw> draws_;
    std::vector<OrderReader> sources_;
  };

  uint64_t spans() const { return DivideRoundingUp(mixture_.epoch_samples(), policy_.span_samples()); }
  IdRange PositionsOf(IdRange spans) const;

  // Encodes the samples at some positions of an epoch, by the reads of the stream that needs their span first. Only a
  // lazy policy calls it.
  using Encode =
      absl::FunctionRef<absl::StatusOr<EncodedSamples>(uint64_t epoch, IdRange positions, std::vector<uint64_t> ids)>;

  // With labels, the last of its `tokens_before` counts those that are learnt.
  absl::StatusOr<std::shared_ptr<const PlannedSpan>> GetSpan(uint64_t epoch, uint64_t number, Reader& reader,
                                                             Encode encode);

  // Plans all of an epoch's spans. It ends as Cancelled once `is_wanted` returns false.
  absl::StatusOr<uint64_t> CountUnits(uint64_t epoch, ThreadPool& threads, absl::FunctionRef<bool()> is_wanted,
                                      Encode encode);

 private:
  struct Slot {
    std::mutex mutex;
    absl::StatusOr<PlannedSpan> span;  // An error is not kept, since it may be one stream's own.
  };

  absl::StatusOr<PlannedSpan> Plan(uint64_t epoch, uint64_t number, Reader& reader, Encode encode);
  void CountLearnt(PlannedSpan& span) const;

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
  std::mutex encoding_mutex_;  // One span has all cores, and the room that is reserved for encoding.

  std::mutex count_mutex_;
  std::optional<std::pair<uint64_t, uint64_t>> counted_;  // The last epoch that was, and its units.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_MIXTURE_PLAN_H_
