#ifndef SHARDFEED_SERVER_BATCH_LISTS_H_
#define SHARDFEED_SERVER_BATCH_LISTS_H_

#include "server/batch/field_values.h"

namespace shardfeed::server {

// For a field of lists whose blobs are its stored values: takes what the view picks, and completes the shapes. Lists of
// arrays become numbers. Lists of rows leave a blob for each row.
void UnpackLists(const ViewField& field, FieldValues& values);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_LISTS_H_
