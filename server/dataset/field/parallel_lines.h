#ifndef SHARDFEED_SERVER_DATASET_FIELD_PARALLEL_LINES_H_
#define SHARDFEED_SERVER_DATASET_FIELD_PARALLEL_LINES_H_

#include <span>

#include "absl/status/status.h"
#include "server/dataset/field/field.h"

namespace shardfeed::server {

// Refuses parallel files of lines that skipping their blank lines may have put out of step.
absl::Status CheckParallelLines(std::span<const Field> fields);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_PARALLEL_LINES_H_
