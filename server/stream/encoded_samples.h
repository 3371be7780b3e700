#ifndef SHARDFEED_SERVER_STREAM_ENCODED_SAMPLES_H_
#define SHARDFEED_SERVER_STREAM_ENCODED_SAMPLES_H_

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/table.h"
#include "server/batch/decode_meter.h"
#include "server/batch/resources.h"
#include "server/view/length_policy.h"
#include "server/view/selection.h"

namespace shardfeed::server {

// The ids of some samples' encoded fields. They lie in a table, so they take nothing from --memory. Immutable.
class EncodedSamples {
 public:
  struct Job {
    const Resources& resources;
    const Selection& selection;
    const LengthPolicy& policy;  // Its fields are the ones that are encoded.
    std::function<bool()> is_wanted;
    std::vector<std::shared_ptr<DecodeMeter>> meters;  // By source, or empty.
  };

  // What making them takes of --memory, unless a text is unusually long.
  static uint64_t WorkingBytes(const Resources& resources);

  // Reads and encodes each sample once, on all cores. It passes over those whose source has no encoder.
  static absl::StatusOr<EncodedSamples> Make(const Job& job, std::vector<uint64_t> ids);

  bool Has(uint64_t id) const { return firsts_.contains(id); }

  // `field` counts the policy's.
  std::span<const int32_t> Row(uint64_t id, size_t field) const {
    const Run run = runs_[firsts_.at(id) + field];
    return ids_.items().subspan(run.first, run.count);
  }

  // By measured field, be it stored or encoded. The error is lasting damage.
  absl::Status Measure(const Selection& selection, const LengthPolicy& policy, uint64_t id, std::span<uint64_t> lengths,
                       std::vector<Piece>& scratch) const;

 private:
  class Maker;

  std::unordered_map<uint64_t, size_t> firsts_;  // Among the runs.
  std::vector<Run> runs_;
  Table<int32_t> ids_;
  std::map<uint64_t, absl::Status> faults_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_ENCODED_SAMPLES_H_
