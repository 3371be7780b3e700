// The types of stored values, whatever their format.
#ifndef SHARDFEED_SERVER_FORMAT_TYPE_H_
#define SHARDFEED_SERVER_FORMAT_TYPE_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

// No array is larger, so offsets within one never overflow.
inline constexpr uint64_t kMaxArrayBytes = uint64_t{1} << 60;
inline constexpr uint64_t kMaxChunkBytes = (uint64_t{1} << 32) - 1;

using Shape = absl::InlinedVector<uint64_t, 2>;

// An element holds a variable value as a view or a reference; see Type::holds_views.
enum class ValueKind : uint8_t {
  kNumber,
  kStringToNull,       // Fixed size; ends at the first null.
  kStringNullPadded,   // Fixed size; trailing nulls are padding.
  kStringSpacePadded,  // Fixed size; trailing spaces are padding.
  kOpaque,             // Fixed size; every byte counts.
  kUtf32,              // Fixed size; trailing nulls are padding.
  kVariableString,     // Ends at the first null.
  kVariableBytes,      // Every byte counts.
  kVariableRow,        // Numbers.
  kListOfArrays,       // Numbers, in items of Member::item_shape.
  kListOfRows,         // The count of its rows and the length of each, as uint64, and then their numbers.
  kUnserved,
};

// What values mean, such as the unit of a time.
struct Note {
  std::string name;
  std::string text;

  bool operator==(const Note&) const = default;
  auto Fields() { return std::tie(name, text); }
};

// Values of one type within an element. An element that is not compound has one member, with no name.
struct Member {
  std::string name;  // Of nested compounds, joined by '/'.
  ValueKind kind = ValueKind::kUnserved;
  DType dtype = DType::kUint8;
  bool big_endian = false;
  uint64_t offset = 0;  // Of the first value.
  uint64_t size = 0;    // Of one value, view or reference.
  Shape shape;          // Array types have several values,
  Shape strides;        // this many bytes apart.
  std::string unserved_type;
  std::vector<std::string> labels;  // Classes' names in order, or an enumeration's "NAME=VALUE", sorted.
  Shape item_shape;
  std::vector<Note> notes;

  bool is_variable() const { return kind >= ValueKind::kVariableString && kind <= ValueKind::kListOfRows; }
  bool is_list() const { return kind == ValueKind::kListOfArrays || kind == ValueKind::kListOfRows; }
  bool has_variable_rows() const { return kind == ValueKind::kVariableRow || kind == ValueKind::kListOfRows; }

  // The bytes of each of the things that a variable value's length counts.
  uint64_t item_size() const;

  auto Fields() {
    return std::tie(name, kind, dtype, big_endian, offset, size, shape, strides, unserved_type, labels, item_shape,
                    notes);
  }
};

// What an array's elements are once they have been read.
struct Type {
  uint64_t element_size = 0;
  std::vector<Member> members;
  Shape chunk_shape;    // Empty unless it is stored in chunks of one shape.
  std::string problem;  // If not empty, why it can't be read and the way out. Nothing else is then valid.
  // Reading gives each variable value as a view of its bytes. Otherwise it gives a reference for the shard to follow.
  bool holds_views = false;

  // Whether every member lies within an element, and is of a size that suits it.
  bool IsValid() const;

  auto Fields() { return std::tie(element_size, members, chunk_shape, problem, holds_views); }
};

// The offsets of a member's values within an element, in C order.
std::vector<uint64_t> ValueOffsets(const Member& member);

// "int32", "str" or "variable-length uint8", for people.
std::string TypeName(const Member& member);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TYPE_H_
