// Choosing one type for a column over all of a dataset's text files, and making sure that every value has it.
#ifndef SHARDFEED_SERVER_FORMAT_TEXT_COLUMN_TYPE_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_COLUMN_TYPE_H_

#include <optional>
#include <span>

#include "server/format/format.h"
#include "server/format/text/surveyed_shard.h"

namespace shardfeed::server {

// A ChooseRule. Errors give the file and the line of the value at fault.
absl::StatusOr<std::optional<ValueRule>> ChooseTextRule(const FieldRequest& request, std::span<const Column> columns);

// The type that a column would have if its file were the only one; text if that is not clear.
Type TypeInOneFile(const SurveyedShard& file, const ColumnSurvey& survey);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_COLUMN_TYPE_H_
