#ifndef SHARDFEED_SERVER_STREAM_BAD_SAMPLES_H_
#define SHARDFEED_SERVER_STREAM_BAD_SAMPLES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/base/rate_limit.h"
#include "server/stream/batch_queue.h"
#include "server/view/selection.h"

namespace shardfeed::server {

// By sample of a batch that has met lasting damage, its own. It halves the batch until `read` succeeds or has one
// sample, and gives up on an error of another kind.
absl::StatusOr<std::vector<absl::Status>> FindFaults(size_t samples,
                                                     absl::FunctionRef<absl::Status(std::span<const size_t>)> read);

// "sample 7 (row 2 of a.h5): CAUSE", without the way out.
std::string DescribeBadSample(const Selection& selection, const BadSample& sample);

// Holds one stream to its max_bad_samples, and says what its user should be told. One thread at a time.
class BadSampleTally {
 public:
  using Clock = std::chrono::steady_clock;

  struct News {
    uint64_t count = 0;  // That this epoch had not met.
    std::string last;
    std::vector<std::string> warnings;
  };

  // `selection` outlives it. Every epoch has already `left_out` some.
  BadSampleTally(const Selection& selection, uint64_t limit, uint64_t left_out)
      : selection_(selection), limit_(limit), left_out_(left_out) {}

  // Call it for each batch in turn. Past the limit, the error is the last sample's.
  absl::StatusOr<News> Add(const ReadyBatch& batch, Clock::time_point now);
  // Gives an error the setting that would have passed over it, if one would.
  absl::Status Explain(const absl::Status& status) const;

 private:
  void WarnOfTotal(News& news);

  const Selection& selection_;
  const uint64_t limit_;
  const uint64_t left_out_;
  uint64_t epoch_ = 0;
  uint64_t count_ = 0;
  uint64_t told_ = 0;
  std::unordered_set<uint64_t> ids_;
  std::unordered_set<uint64_t> causes_;  // Hashes of those that have been named.
  RateLimit rate_{10, std::chrono::seconds(10)};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_BAD_SAMPLES_H_
