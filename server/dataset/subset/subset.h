#ifndef SHARDFEED_SERVER_DATASET_SUBSET_SUBSET_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_SUBSET_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/subset/id_set.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// Some of a dataset's objects, or some of its samples.
struct Subset {
  bool of_objects = false;
  IdSet members;
};

// What subsets choose from.
struct SubsetUniverse {
  std::span<const Object> objects;
  bool numbers_count_objects = false;    // Or else indexes and fractions count samples.
  std::vector<uint64_t> sample_starts;   // Each object's first sample, and their number last.
  std::optional<uint64_t> first_record;  // If indexes are records' INDEXes.
  std::function<absl::StatusOr<IdSet>(const CoordinateChoice& period)> samples_in;
};

// It leaves out those that go by a rule. `list_files` has, by subset, the file that its `file` names.
absl::StatusOr<std::map<std::string, Subset>> ReadSubsets(FileSet& set, const DatasetConfig& config,
                                                          const std::map<std::string, const Shard*>& list_files,
                                                          const SubsetUniverse& universe);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_SUBSET_H_
