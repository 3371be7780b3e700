#ifndef SHARDFEED_SERVER_DATASET_FIELD_CUTTING_H_
#define SHARDFEED_SERVER_DATASET_FIELD_CUTTING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/field/field.h"
#include "server/dataset/field/field_context.h"

namespace shardfeed::server {

// Makes an object of each trajectory. The first field that has rows along a second dimension tells how many there are.
absl::StatusOr<std::vector<Object>> SplitTrajectories(FileSet& set, std::span<const FieldConfig> fields,
                                                      const std::vector<Object>& objects);

// Cuts each of a field's columns to its object's trajectory, and to the coordinates that the dataset selects. If that
// changes them, they all have their rows along the first dimension, and the result is true.
absl::StatusOr<bool> CutColumns(FieldContext& context, const FieldConfig& config, const FieldSites& sites,
                                Field& field);

// What the dataset selects of a dimension that has these coordinates.
absl::StatusOr<Pick> SelectedOf(FieldContext& context, const Site& coordinates);

// Fails if the dataset selects by a dimension that none of its fields has.
absl::Status CheckSelectionWasUsed(const FieldContext& context);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_CUTTING_H_
