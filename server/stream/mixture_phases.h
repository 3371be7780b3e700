#ifndef SHARDFEED_SERVER_STREAM_MIXTURE_PHASES_H_
#define SHARDFEED_SERVER_STREAM_MIXTURE_PHASES_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/batch/resources.h"
#include "server/plan/phases.h"
#include "server/view/length_policy.h"
#include "server/view/selection.h"

namespace shardfeed::server {

struct MixtureWeights {
  std::vector<uint64_t> first;  // By source.
  Phases phases;
};

// Turns a mixture's weights and starts into samples. Those in tokens go through each source's mean length, over some
// fixed samples of it. Stored states depend on every detail. Errors do not name the mixture.
absl::StatusOr<MixtureWeights> WeighMixture(const Resources& resources, const Selection& selection,
                                            const LengthPolicy& policy, uint64_t epoch_samples,
                                            const std::function<bool()>& is_wanted);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_MIXTURE_PHASES_H_
