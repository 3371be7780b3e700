// Values laid out as packed rows.
#ifndef SHARDFEED_SERVER_BATCH_PACKED_TENSORS_H_
#define SHARDFEED_SERVER_BATCH_PACKED_TENSORS_H_

#include <optional>
#include <vector>

#include "server/batch/tensors.h"
#include "server/plan/span_walk.h"

namespace shardfeed::server {

struct PackedRows {
  const Deal& deal;  // Its units are the rows, and its items their segments.
  uint64_t length;
  std::optional<int64_t> end_token;
  std::vector<bool> is_bad;  // By item, or empty. Such a one is padding, and its sample comes after all others.
};

// The places of a segment beyond its sample's values hold `end_token` if there is one, and else the padding's value.
PendingTensor PackedTensor(const ViewField& field, FieldValues values, const PackedRows& rows,
                           std::optional<int64_t> end_token);

// By sample, the places that its segment takes; none if it is bad.
std::vector<uint64_t> SegmentLengths(const PackedRows& rows);

// Appends the tensors that tell the segments apart.
void AddSegmentTensors(const PackedRows& rows, std::vector<PendingTensor>& tensors);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_PACKED_TENSORS_H_
