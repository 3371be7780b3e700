// Subsets that a rule decides sample by sample, so that they stay put as files are added: `share` and `where`.
#ifndef SHARDFEED_SERVER_DATASET_SUBSET_RULE_SUBSETS_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_RULE_SUBSETS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "server/dataset/dataset.h"

namespace shardfeed::server {

// The folders that a dataset's patterns name before their first wildcard, each ending in '/'.
std::vector<std::string> FixedFolders(FileSystem& system, const DatasetConfig& config);

// Whether a subset is one of these, or the rest of one.
bool IsByRule(const DatasetConfig& config, const SubsetConfig& subset);
// Whether a share takes single rows, and not whole objects, files or values.
bool SharesByRow(const DatasetConfig& config, const SubsetConfig& subset);

// Checks a `share` or a `where`, and reads nothing.
absl::Status CheckRule(const Dataset& dataset, const SampleSet& samples, const SubsetConfig& rule);
// Those of the samples that it takes, or else those that it leaves. The result is cached.
absl::StatusOr<IdSet> ApplyRule(const Dataset& dataset, const SampleSet& samples, const SubsetConfig& rule,
                                bool takes_rest = false);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_RULE_SUBSETS_H_
