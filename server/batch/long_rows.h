// A variable row can only be read whole. So one that is cut into segments is read once, and kept in the cache for the
// rest.
#ifndef SHARDFEED_SERVER_BATCH_LONG_ROWS_H_
#define SHARDFEED_SERVER_BATCH_LONG_ROWS_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "server/batch/batch_plan.h"
#include "server/batch/field_values.h"
#include "server/batch/units.h"

namespace shardfeed::server {

// As ExtractValues, for a plan with long rows. `stored` has the elements of its other samples.
absl::StatusOr<FieldValues> ExtractWithLongRows(const Resources& resources, BatchRoom& room, const ViewField& field,
                                                const FieldPlan& plan, std::span<const uint64_t> ids, Buffer stored);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_LONG_ROWS_H_
