#include "server/dataset/field/field.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "server/format/numbers.h"

namespace shardfeed::server {

bool Field::has_plain_rows() const {
  return IsReal(dtype) && !has_lengths() && sparse_indices == nullptr &&
         std::ranges::none_of(row_shape, &Dimension::ragged);
}

Shape Field::PlainRowShape() const {
  Shape shape;
  for (const Dimension& dimension : row_shape) shape.push_back(dimension.most);
  shape.insert(shape.end(), member_shape.begin(), member_shape.end());
  return shape;
}

const Scaling& Field::ScalingOf(size_t column) const {
  static const Scaling none;
  return scalings.empty() ? none : scalings[column];
}

uint64_t Field::RowCount(size_t column) const {
  if (columns[column].member == nullptr) return 0;
  return is_scalar ? 1 : columns[column].shape()[axis];
}

uint64_t Field::StoredBytes(const Piece& piece) const {
  const Column& column = columns[piece.column];
  const uint64_t variable = variable_bytes.empty() ? 0 : variable_bytes[piece.column];
  return MultiplyDivide(SaturatingAdd(SaturatingProduct(column.shape(), column.type().element_size), variable),

                        piece.rows.count, RowCount(piece.column));
}

size_t Field::ColumnAt(uint64_t place) const {
  return std::upper_bound(starts.begin(), starts.end(), place) - starts.begin() - 1;
}

void Field::AddRows(Run among_all, std::vector<Piece>& pieces) const {
  for (uint64_t at = among_all.first; at < among_all.end();) {
    const size_t column = ColumnAt(at);
    const uint64_t count = std::min(among_all.end(), starts[column + 1]) - at;
    pieces.push_back({column, {at - starts[column], count}});
    at += count;
  }
}

}  // namespace shardfeed::server
