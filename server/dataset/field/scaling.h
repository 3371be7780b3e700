#ifndef SHARDFEED_SERVER_DATASET_FIELD_SCALING_H_
#define SHARDFEED_SERVER_DATASET_FIELD_SCALING_H_

#include "server/dataset/field/field.h"

namespace shardfeed::server {

// Sets what a field knows of scaling, from its arrays' scale_factor, add_offset, _FillValue and missing_value.
void ReadScalings(FileSet& set, Field& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_SCALING_H_
