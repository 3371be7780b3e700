#ifndef SHARDFEED_SERVER_DATASET_FIELD_FIELD_BUILDER_H_
#define SHARDFEED_SERVER_DATASET_FIELD_FIELD_BUILDER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/field/field.h"
#include "server/dataset/field/field_context.h"

namespace shardfeed::server {

// Looks a field up in each object, and checks that its arrays agree.
absl::StatusOr<Field> BuildField(FieldContext& context, const FieldConfig& config, const std::vector<Object>& objects);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_FIELD_BUILDER_H_
