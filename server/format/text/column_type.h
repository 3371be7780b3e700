#ifndef SHARDFEED_SERVER_FORMAT_TEXT_COLUMN_TYPE_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_COLUMN_TYPE_H_

// Choosing one type for a column over all of a dataset's text files, and making sure that every value has it.
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/format/indexed_file.h"
#include "server/format/text/cells.h"

namespace shardfeed::server {

// What stands in for a missing value, written as in JSON but for a string's quotes.
struct DefaultValue {
  Cell::Type type = Cell::Type::kString;
  std::string text;

  bool operator==(const DefaultValue&) const = default;
};

inline const ColumnSurvey& SurveyOf(const ArrayRef& column) {
  return column.file->index.text.columns[column.array->address];
}

// Errors give the file and the line of the value at fault, and call the field `name`.
absl::StatusOr<TextRule> ChooseTextRule(absl::string_view name, std::span<const ArrayRef> columns,
                                        std::optional<DType> declared, const std::optional<DefaultValue>& fallback);

// The type that a column would have if its file were the only one; text if that is not clear.
Member TypeInOneFile(const ColumnSurvey& survey, Format format);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_COLUMN_TYPE_H_
