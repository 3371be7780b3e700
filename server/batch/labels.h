// What a model is to learn of a row of tokens.
#ifndef SHARDFEED_SERVER_BATCH_LABELS_H_
#define SHARDFEED_SERVER_BATCH_LABELS_H_

#include "absl/status/statusor.h"
#include "server/batch/field_values.h"
#include "server/batch/packed_tensors.h"
#include "server/view/view.h"

namespace shardfeed::server {

// For a field's assistant_mask. Tokens that were stored as such are all the assistant's.
FieldValues AssistantValues(const FieldValues& tokens);

// For its labels. The samples after the first `valid` are fillers. `packed` may be null.
absl::StatusOr<FieldValues> LabelValues(const ViewField& field, const FieldValues& tokens, size_t valid,
                                        const PackedRows* packed);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_LABELS_H_
