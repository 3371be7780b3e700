#ifndef SHARDFEED_SERVER_FORMAT_ARROW_CELL_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_CELL_H_

#include <arrow/array.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server::columnar {

// One value of an array that has passed Validate, which checks sizes but no offsets. Those are checked here, on use.
struct Cell {
  const arrow::Array* array;
  int64_t index;

  arrow::Type::type id() const { return array->type_id(); }

  template <typename T>
  const T& As() const {
    return static_cast<const T&>(*array);
  }
};

// Consecutive values of an array.
struct Items {
  const arrow::Array* array;
  int64_t first;
  int64_t count;

  Cell operator[](int64_t i) const { return {array, first + i}; }
};

// What is left of a type without extensions, dictionaries and run-length encodings.
const arrow::DataType& PlainType(const arrow::DataType& type);

// Of plain types. Times are integers, and a decimal is a number only if float64 keeps all its digits.
std::optional<DType> NumberType(const arrow::DataType& type);
std::optional<DType> BlobType(const arrow::DataType& type);
bool IsList(const arrow::DataType& type);  // A map is not.

// The value in a plain array, also for a union. Nothing if it is null.
std::optional<Cell> Resolve(Cell cell);

// Of resolved cells.
Items ItemsOf(Cell list_or_map);
absl::string_view BytesOf(Cell cell);  // Of a string, binary or any other type of fixed width but boolean.
std::string DecimalText(Cell cell);
void PutNumber(Cell cell, std::byte* out);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_CELL_H_
