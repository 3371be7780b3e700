// What follows from the field that a dataset names as its time.
#ifndef SHARDFEED_SERVER_DATASET_SUBSET_TIMELINE_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_TIMELINE_H_

#include "absl/status/statusor.h"
#include "server/dataset/dataset.h"

namespace shardfeed::server {

// The rows whose time is not after that of the row before, or is after it by more than the dataset's max_time_step.
// That is by default 1.5 times the median of its first steps. `rows` is the layout of rows.
absl::StatusOr<Table<uint64_t>> FindGaps(const Dataset& dataset, const Layout& rows);

// The samples all of whose rows lie in the period.
absl::StatusOr<IdSet> SamplesIn(const Dataset& dataset, const Layout& rows, const SampleSet& samples,
                                const CoordinateChoice& period);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_TIMELINE_H_
