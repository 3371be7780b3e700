// The tables that a field needs beside its values. They are cached, so that only a file's first use reads them.
#ifndef SHARDFEED_SERVER_DATASET_FIELD_FIELD_TABLES_H_
#define SHARDFEED_SERVER_DATASET_FIELD_FIELD_TABLES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "server/base/thread_pool.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field/field.h"
#include "server/format/objects.h"

namespace shardfeed::server {

// Sets the slices, starts and rows of a kSlices field, from its offsets or lengths.
absl::Status ReadSlices(FileSet& set, const FieldConfig& config, const std::vector<Object>& objects, Field& field);

// Sets the sizes of a field's variable values, if it has any.
absl::Status MeasureVariableValues(IndexStore& store, Field& field);

// The length of each of a field's values.
struct ValueLengths {
  std::vector<std::span<const uint32_t>> by_column;
  std::vector<Table<uint32_t>> tables;  // Which those point into.
  Dimension range;
  absl::Status damage;  // If not OK, the first cause of a kUnreadLength. The range leaves those out.
};

// For a field that has_lengths. Unless the tables are cached, this may read all of its values.
absl::StatusOr<ValueLengths> ReadValueLengths(IndexStore& store, ThreadPool& threads, const Field& field);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_FIELD_TABLES_H_
