// Compressed sparse rows as AnnData and 10x store them: a group with `data`, `indices`, `indptr` and a shape.
#ifndef SHARDFEED_SERVER_DATASET_FIELD_SPARSE_H_
#define SHARDFEED_SERVER_DATASET_FIELD_SPARSE_H_

#include <vector>

#include "absl/status/status.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field/field.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// Makes `field`, which has the slices of `data`, stand for the matrix's dense rows.
absl::Status CompleteSparseField(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects,
                                 Field indices, Field& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_SPARSE_H_
