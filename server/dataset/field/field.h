#ifndef SHARDFEED_SERVER_DATASET_FIELD_FIELD_H_
#define SHARDFEED_SERVER_DATASET_FIELD_FIELD_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/base/table.h"
#include "server/convention/scaling.h"
#include "server/convention/time_axis.h"
#include "server/format/column_reads.h"
#include "server/format/projection.h"

namespace shardfeed::server {

// The bound on a length that only reading would tell.
inline constexpr uint64_t kUnknownLength = INT32_MAX;

// The sizes that one dimension has among a field's arrays or samples.
struct Dimension {
  uint64_t least = 0;
  uint64_t most = 0;
  bool ragged = false;

  static Dimension Fixed(uint64_t size) { return {size, size, false}; }
};

// A field's part of each window, in the window's rows.
struct FieldWindow {
  std::optional<uint64_t> offset;
  std::optional<uint64_t> length;
};

// Rows of one of a field's columns.
struct Piece {
  size_t column;
  Run rows;
};

// One named part of every sample, and the arrays that it comes from: one for each object of its files. Immutable.
struct Field {
  enum class Take : uint8_t {
    kRows,    // A sample takes a row, or a window of rows, of the columns end to end.
    kWhole,   // A sample takes the whole of its object's column.
    kSlices,  // A sample takes the rows that `slices` gives.
  };

  std::string name;
  std::string path;
  Take take = Take::kRows;
  size_t axis = 0;
  FieldWindow window;
  std::vector<Column> columns;
  std::vector<uint64_t> starts;  // Each column's first row or slice among all, and their number last. Not for kWhole.
  Table<Run> slices;

  DType dtype = DType::kUint8;
  bool is_list = false;          // Each value is a list of any length: of arrays of `item_shape`, or of variable rows.
  bool is_variable_row = false;  // Each value, or each item of a list, is a row of `dtype` of any length.
  bool values_are_cached = false;   // Its variable values come whole out of cached units.
  bool is_scalar = false;           // The arrays have no dimensions.
  bool elements_are_values = true;  // Every element is little-endian numbers of this field, and nothing else.
  Dimension rows;                   // In a sample. Not for kRows.
  std::vector<Dimension> row_shape;
  Shape member_shape;
  Shape item_shape;
  uint64_t largest_element = 0;          // Stored bytes.
  Dimension value_length;                // Of strings, blobs, variable rows and lists, as far as the indexes tell.
  uint64_t mean_length = 0;              // Of those,
  uint64_t mean_rows = 0;                // and of slices.
  std::vector<uint64_t> variable_bytes;  // By column, if it has variable values.

  // A sparse matrix's rows are slices of its values. This field has their column numbers.
  std::unique_ptr<const Field> sparse_indices;
  uint64_t sparse_width = 0;

  std::vector<Scaling> scalings;  // By column; empty if none has one.
  DType unpacked_dtype = DType::kFloat32;
  std::string scaling_conflict;  // If not empty, why the field can't be served packed.
  std::string unpack_problem;    // If not empty, why it can't be served unpacked.
  bool unpack = false;
  std::optional<TimeAxis> time;  // If its values are dates.

  std::vector<std::string> row_dimensions;  // The names of row_shape's, if it has any.
  std::optional<size_t> channel_axis;       // Among row_shape and member_shape.
  std::vector<std::string> channel_names;   // If the first of those is a stack, or picked by a list.

  std::vector<Attribute> attributes;

  // Whether its values are numbers whose lengths differ, and whether a row is just one such value.
  bool has_lengths() const { return is_list || is_variable_row; }
  bool has_length_by_row() const { return has_lengths() && row_shape.empty() && member_shape.empty(); }

  // Whether it is numbers that can be unpacked, with one shape in all rows.
  bool has_plain_rows() const;
  Shape PlainRowShape() const;
  const Scaling& ScalingOf(size_t column) const;

  uint64_t RowCount(size_t column) const;
  uint64_t StoredBytes(const Piece& piece) const;

  // The column that holds the row or slice at `place` among all.
  size_t ColumnAt(uint64_t place) const;

  // Appends rows that are counted among all columns. Only for kRows.
  void AddRows(Run among_all, std::vector<Piece>& pieces) const;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_FIELD_H_
