#ifndef SHARDFEED_SERVER_DATASET_FIELD_FIELD_BUILDER_H_
#define SHARDFEED_SERVER_DATASET_FIELD_FIELD_BUILDER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field/field.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// Looks a field up in each object, and checks that its arrays agree. `attribute_room` is as for ReadAttributes.
absl::StatusOr<Field> BuildField(FileSet& set, const FieldConfig& config, LayoutKind layout,
                                 const std::vector<Object>& objects, uint64_t& attribute_room);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_FIELD_BUILDER_H_
