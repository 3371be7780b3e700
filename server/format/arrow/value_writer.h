#ifndef SHARDFEED_SERVER_FORMAT_ARROW_VALUE_WRITER_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_VALUE_WRITER_H_

#include <memory>
#include <optional>
#include <string>

#include "server/format/arrow/cell.h"
#include "server/format/column.h"
#include "server/format/values.h"

namespace shardfeed::server::columnar {

// Turns Arrow's arrays into a column's elements, row after row. It throws, as the libraries do.
class ValueWriter {
 public:
  ValueWriter(const Column& column, Values& out);

  // `array` has the column within `depth` structs of one member each, or bare.
  void Add(const std::shared_ptr<arrow::Array>& array, size_t depth);

  // Rows that all have one value, given as text.
  void AddConstant(std::optional<absl::string_view> text, uint64_t rows);

 private:
  // Each returns false if it meets a null that nothing stands in for.
  bool Write(std::optional<Cell> cell, std::byte* out);
  bool WriteRows(std::optional<Cell> cell, uint64_t dimension, std::byte* out);
  bool WriteRow(std::optional<Cell> cell, std::byte* out);
  bool WriteListOfRows(Cell cell, std::byte* out);
  bool AppendArray(std::optional<Cell> cell, uint64_t count);
  bool AppendNumbers(Items items);

  // The numbers where they lie, if they are stored just as they are served.
  std::optional<absl::string_view> StoredNumbers(Items items) const;
  std::byte* NextRow() { return out_.elements.data() + row_++ * element_size_; }
  void NoteMissing(std::byte* element);

  const Member& member_;
  const uint64_t element_size_;
  const bool is_json_;
  std::optional<absl::string_view> for_value_;  // What stands in for nulls.
  std::optional<absl::string_view> for_number_;
  Values& out_;
  uint64_t row_ = 0;
  bool borrows_ = false;  // Views point into the array.
  std::string scratch_;
};

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_VALUE_WRITER_H_
