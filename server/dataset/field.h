#ifndef SHARDFEED_SERVER_DATASET_FIELD_H_
#define SHARDFEED_SERVER_DATASET_FIELD_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/format/column_reads.h"
#include "server/format/projection.h"

namespace shardfeed::server {

// The sizes that one dimension has among a field's arrays or samples.
struct Dimension {
  uint64_t least = 0;
  uint64_t most = 0;
  bool ragged = false;

  static Dimension Fixed(uint64_t size) { return {size, size, false}; }
};

// How an array's stored numbers stand for its values, by netCDF's conventions.
struct Scaling {
  double scale = 1;
  double offset = 0;
  double wrap = 0;  // Added to negative numbers, if they are marked _Unsigned.
  std::vector<double> fills;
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
  std::vector<Run> slices;

  DType dtype = DType::kUint8;
  bool is_variable_row = false;     // Each value is a row of `dtype`, of any length.
  bool is_scalar = false;           // The arrays have no dimensions.
  bool elements_are_values = true;  // Every element is little-endian numbers of this field, and nothing else.
  Dimension rows;                   // In a sample. Not for kRows.
  std::vector<Dimension> row_shape;
  Shape member_shape;
  uint64_t largest_element = 0;  // Stored bytes.
  uint64_t shortest_value = 0;   // Of variable rows.
  uint64_t longest_value = 0;    // Of strings, blobs and variable rows.

  // For variable-length values: each column's bytes in the heap and, if a row is one value, each row's length.
  std::vector<uint64_t> variable_bytes;
  std::vector<uint64_t> heap_starts;
  std::vector<uint32_t> heap_lengths;

  // A sparse matrix's rows are slices of its values. This field has their column numbers.
  std::unique_ptr<const Field> sparse_indices;
  uint64_t sparse_width = 0;

  std::vector<Scaling> scalings;  // By column; empty if none has one.
  DType unpacked_dtype = DType::kFloat32;
  std::string scaling_conflict;  // If not empty, why the field can't be served packed.
  std::string unpack_problem;    // If not empty, why it can't be served unpacked.
  bool unpack = false;

  std::vector<Attribute> attributes;

  uint64_t RowCount(size_t column) const;
  uint64_t StoredBytes(const Piece& piece) const;

  // The column that holds the row or slice at `place` among all.
  size_t ColumnAt(uint64_t place) const;

  // Appends rows that are counted among all columns. Only for kRows.
  void AddRows(Run among_all, std::vector<Piece>& pieces) const;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FIELD_H_
