#ifndef SHARDFEED_SERVER_DATASET_FIELD_STACKING_H_
#define SHARDFEED_SERVER_DATASET_FIELD_STACKING_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/dataset/field/field.h"
#include "server/dataset/field/field_context.h"

namespace shardfeed::server {

// The field whose channels are those of `parts`, which have a column for each of the same objects.
absl::StatusOr<Field> StackFields(FieldContext& context, const FieldConfig& config, std::span<const Field> parts);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_STACKING_H_
