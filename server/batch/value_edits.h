// Cutting samples short, and joining the values that several sources have given.
#ifndef SHARDFEED_SERVER_BATCH_VALUE_EDITS_H_
#define SHARDFEED_SERVER_BATCH_VALUE_EDITS_H_

#include <span>
#include <vector>

#include "server/batch/field_values.h"

namespace shardfeed::server {

// Keeps a run of each sample's first dimension, as far as that goes. It has no nested variable rows.
FieldValues CutValues(const ViewField& field, FieldValues values, std::span<const Run> cuts);

// Zeros, or empty strings, of size 1 in each ragged dimension.
FieldValues BlankValues(const ViewField& field, size_t samples);

// Sample i of the result is the next of parts[part_of[i]]. The parts have one type and rank.
FieldValues JoinValues(const ViewField& field, std::vector<FieldValues> parts, std::span<const uint32_t> part_of);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_VALUE_EDITS_H_
