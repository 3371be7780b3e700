// What a field's numbers or columns stand for, where its files say.
#ifndef SHARDFEED_SERVER_DATASET_FIELD_MEANINGS_H_
#define SHARDFEED_SERVER_DATASET_FIELD_MEANINGS_H_

#include "absl/status/status.h"
#include "server/dataset/field/field.h"
#include "server/dataset/field/field_context.h"

namespace shardfeed::server {

// Refuses a field whose files give one number or column different meanings. Adds the names of its classes or columns to
// its attributes as `labels`, if there is room, and sets those of its dimensions.
absl::Status CheckMeanings(FieldContext& context, const FieldConfig& config, const FieldSites& sites, Field& field);

void ShowLabels(std::vector<std::string> names, Field& field, uint64_t& room);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_MEANINGS_H_
