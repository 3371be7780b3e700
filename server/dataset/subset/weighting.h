#ifndef SHARDFEED_SERVER_DATASET_SUBSET_WEIGHTING_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_WEIGHTING_H_

#include <memory>
#include <optional>
#include <string>

#include "server/dataset/dataset.h"
#include "server/plan/draws.h"

namespace shardfeed::server {

// How a request weights its samples.
struct Weighting {
  uint64_t Hash() const;  // States hold it.

  std::string field;
  bool balances = false;  // Then the field has classes, and else the weights themselves.
  std::optional<double> temperature;
  std::optional<uint64_t> draws;  // By default as many as there are samples.
};

// It reads nothing.
absl::Status CheckWeighting(const Dataset& dataset, const SampleSet& samples, const Weighting& weighting);
// For the samples at some places. The result is cached.
absl::StatusOr<std::shared_ptr<const Weights>> ReadWeights(const Dataset& dataset, const SampleSet& samples,
                                                           IdRange places, const Weighting& weighting);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_WEIGHTING_H_
