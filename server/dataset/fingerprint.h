#ifndef SHARDFEED_SERVER_DATASET_FINGERPRINT_H_
#define SHARDFEED_SERVER_DATASET_FINGERPRINT_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/dataset/field/field.h"
#include "server/format/objects.h"
#include "server/plan/order_spec.h"

namespace shardfeed::server {

// Tells a copy of a dataset from other data, wherever it lies and whatever its fields are called. States store it, so
// nothing that goes into it may change. docs/order.md lists what does.
absl::StatusOr<uint64_t> Fingerprint(std::span<const Shard* const> files, const std::string& common_folder,
                                     std::span<const Object> objects, std::span<const Field> fields,
                                     std::span<const Segment> segments);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FINGERPRINT_H_
