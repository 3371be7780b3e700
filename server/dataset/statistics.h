#ifndef SHARDFEED_SERVER_DATASET_STATISTICS_H_
#define SHARDFEED_SERVER_DATASET_STATISTICS_H_

#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/dataset.h"

namespace shardfeed::server {

// Of one channel's finite values.
struct Moments {
  void Add(std::span<const double> values);
  void Add(const Moments& other);

  double deviation() const { return count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count)); }

  uint64_t count = 0;
  double mean = 0;
  double squares = 0;  // Of the differences from the mean.
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
};

// By channel, over a field's unpacked values in the rows that the subset's samples use, each row once. The first call
// reads them all, and the result is kept in the cache folder. It does not depend on the number of threads.
absl::StatusOr<std::vector<Moments>> StatisticsOf(const Dataset& dataset, const Field& field,
                                                  const std::string& subset);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_STATISTICS_H_
