#ifndef SHARDFEED_SERVER_STREAM_PLANNER_H_
#define SHARDFEED_SERVER_STREAM_PLANNER_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/stream/admission.h"
#include "server/stream/batch_source.h"
#include "server/stream/request.h"
#include "server/view/length_policy.h"

namespace shardfeed::server {

// What a stream will send. A count that would take planning is kUncounted.
struct Outline {
  Origin origin;
  uint64_t batches = 0;
  uint64_t steps_per_epoch = 0;
  uint64_t steps_in_first_epoch = 0;
  uint64_t end_epoch = 0;
  uint64_t left_out = 0;
  uint64_t next_phase_start = 0;
};

// From a request to its order and its source. Streams that have something in common share it. Thread-safe.
class Planner {
 public:
  struct Plan {
    Outline outline;
    uint64_t phases_hash = 0;
    std::string batching;  // For people.
    Step first;
    std::unique_ptr<BatchSource> source;  // Null if there is no batch.
    std::optional<std::string> warning;
    uint64_t bad_samples = 0;  // That every epoch leaves out, since their lengths can't be read,
    std::string bad_cause;     // and why.
  };

  Planner(const Resources& resources, Admission& admission) : resources_(resources), admission_(admission) {}

  // The source keeps `is_wanted`, and gives up long work once that returns false. Errors do not name the dataset.
  absl::StatusOr<Plan> Open(const StreamRequest& request, Selection selection, const std::function<bool()>& is_wanted);

  std::shared_ptr<SharedOrder> ShareOrder(const std::shared_ptr<const ResolvedView>& view, const OrderSpec& spec,
                                          const std::shared_ptr<const Weights>& weights = nullptr);

 private:
  class Setup;

  const Resources resources_;
  Admission& admission_;
  std::mutex mutex_;
  std::map<std::tuple<const SampleSet*, const Weights*, OrderSpec>, std::weak_ptr<SharedOrder>> orders_;
  std::map<std::pair<std::vector<SharedOrder*>, std::string>, std::weak_ptr<MixturePlan>> mixture_plans_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_PLANNER_H_
