#ifndef SHARDFEED_SERVER_FORMAT_ARROW_COLUMNAR_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_COLUMNAR_INDEX_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "server/format/projection.h"
#include "server/format/tree.h"

namespace shardfeed::server::columnar {

// A column as it is served: a field of the schema, a member of a struct, or the value in a folder's name.
struct ColumnInfo {
  enum class Origin : uint8_t { kStored, kFolder, kAbsent };

  Type type;
  Origin origin = Origin::kStored;
  bool is_typeless = false;    // It holds only nulls or empty lists, and takes the type that other files give it.
  bool has_members = false;    // It is a struct, and is served as JSON only if it is named.
  std::vector<uint32_t> path;  // The field's place in the schema, and then in each struct on the way.
  std::string schema;          // For the format to read it alone by; or a folder's value, which is empty for null.
  Run starts;                  // Its units' first rows and the number of rows, within the file's table of those.
  uint64_t first_part = 0;     // For the format.
  uint64_t parts_in_unit = 0;
  uint64_t tallest = 1;  // Rows in a unit,
  uint64_t largest = 0;  // and the unit that takes the most memory.
  uint64_t stored_bytes = 0;
  uint64_t value_bytes = 0;  // Of its variable values, estimated from the metadata alone. Orders count it.

  auto Fields() {
    return std::tie(type, origin, is_typeless, has_members, path, schema, starts, first_part, parts_in_unit, tallest,
                    largest, stored_bytes, value_bytes);
  }
};

// The arrays are the columns. The last stands for any that the file lacks, and has no name.
struct ColumnarIndex : Tree {
  std::vector<ColumnInfo> columns;  // By array.
  uint32_t flags = 0;               // For the format.

  auto Fields() { return std::tuple_cat(Tree::Fields(), std::tie(columns, flags)); }
};

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_COLUMNAR_INDEX_H_
