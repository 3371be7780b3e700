#ifndef SHARDFEED_SERVER_PLAN_ORIGIN_H_
#define SHARDFEED_SERVER_PLAN_ORIGIN_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/plan/order_spec.h"
#include "server/plan/state.h"

namespace shardfeed::server {

// What a request says of the order. Whatever it leaves out comes from its state, or else from the dataset.
struct OrderRequest {
  std::optional<std::string> state;
  std::optional<uint64_t> epoch;
  std::optional<uint64_t> seed;
  std::optional<Shuffle> shuffle;
  std::optional<uint64_t> shuffle_bytes;
  std::optional<uint64_t> lanes;
  uint64_t skip_samples = 0;
  std::optional<uint64_t> max_samples;
  NewFiles new_files = NewFiles::kNever;
  OnChange on_change = OnChange::kRefuse;
  std::optional<uint64_t> shuffle_files;
};

// What a dataset says of it.
struct OrderDefaults {
  uint64_t samples = 0;
  OrderHashes hashes;  // Its fingerprint, and whatever else of the request shapes the order.
  ShuffleSettings settings;
  uint64_t next_phase_start = 0;  // At the request's state, for an error to suggest.
};

// An order, and where in it a stream starts.
struct Origin {
  OrderSpec spec;
  State state;
  std::string change;  // If not empty, why it is not where the request's state is.
};

// The places that it takes of so many samples.
absl::StatusOr<IdRange> ResolveRange(const OrderRequest& request, uint64_t samples);

// Refuses a request that disagrees with its state, naming the setting, unless on_change lets it start the next epoch.
absl::StatusOr<Origin> ResolveOrigin(const OrderRequest& request, const OrderDefaults& dataset);

// The first of the seed and shuffle settings in which two orders differ, as in {"seed", "1", "2"}.
struct Difference {
  std::string setting;
  std::string ours;
  std::string theirs;
};
std::optional<Difference> FirstDifference(const OrderSpec& ours, const OrderSpec& theirs);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_ORIGIN_H_
