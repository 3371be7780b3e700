#ifndef SHARDFEED_SERVER_DATASET_FIELD_SCALING_H_
#define SHARDFEED_SERVER_DATASET_FIELD_SCALING_H_

#include "server/dataset/field/field.h"
#include "server/dataset/field/field_context.h"

namespace shardfeed::server {

// Sets what a field knows of scaling, missing values and time. If its files count time from different origins or in
// different units, it is always unpacked, to those of the first.
void ReadScalings(const FieldContext& context, const FieldSites& sites, Field& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_SCALING_H_
