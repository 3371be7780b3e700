// What is peculiar to fields that are columns of text files.
#ifndef SHARDFEED_SERVER_DATASET_TEXT_FIELDS_H_
#define SHARDFEED_SERVER_DATASET_TEXT_FIELDS_H_

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

bool IsTextField(const Field& field);

// Gives all of the field's columns one type, as `config` declares or their values suggest. For other formats it only
// checks that nothing is declared in vain.
absl::Status ChooseTextType(FileSet& set, const FieldConfig& config, Field& field);

// As MeasureHeapValues, from the index alone.
void MeasureTextValues(Field& field);

// Refuses parallel files of lines that skipping their blank lines may have put out of step.
absl::Status CheckParallelLines(std::span<const Field> fields);

// For files in any format but HDF5: a field for each column or member that holds values, in the files' order.
std::vector<FieldConfig> ColumnFields(std::span<const IndexedFile* const> files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_TEXT_FIELDS_H_
