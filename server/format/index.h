// What is learnt of a file: enough to find and decode any element with no library for the file's format.
//
// It is a graph of groups and arrays, held in flat tables so that a million objects stay small.
#ifndef SHARDFEED_SERVER_FORMAT_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_INDEX_H_

#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/formats.h"
#include "server/format/text/table.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

// Part of every cache key. Raise it when these structures, or what is put in them, change.
inline constexpr int kIndexVersion = 4;

// No array is larger, so offsets within one never overflow.
inline constexpr uint64_t kMaxArrayBytes = uint64_t{1} << 60;
inline constexpr uint64_t kMaxChunkBytes = (uint64_t{1} << 32) - 1;

using Shape = absl::InlinedVector<uint64_t, 2>;

enum class ValueKind : uint8_t {
  kNumber,
  kStringToNull,       // Fixed size; ends at the first null.
  kStringNullPadded,   // Fixed size; trailing nulls are padding.
  kStringSpacePadded,  // Fixed size; trailing spaces are padding.
  kOpaque,             // Fixed size; every byte counts.
  kVariableString,     // Variable length: a reference to bytes that lie elsewhere.
  kVariableRow,        // Variable length: a reference to numbers that lie elsewhere.
  kVariableBytes,      // As kVariableString, but every byte counts.
  kUtf32,              // Fixed size; trailing nulls are padding.
  kUnserved,
};

// Values of one type within an element. An element that is not compound has one member, with no name.
struct Member {
  std::string name;  // Of nested compounds, joined by '/'.
  ValueKind kind = ValueKind::kUnserved;
  DType dtype = DType::kUint8;
  bool big_endian = false;
  uint64_t offset = 0;  // Of the first value.
  uint64_t size = 0;    // Of one value or reference.
  Shape shape;          // Array types have several values,
  Shape strides;        // this many bytes apart.
  std::string unserved_type;
  std::vector<std::string> labels;  // An enumeration's "NAME=VALUE", sorted.

  bool is_variable() const {
    return kind == ValueKind::kVariableString || kind == ValueKind::kVariableRow || kind == ValueKind::kVariableBytes;
  }
  auto Fields() { return std::tie(name, kind, dtype, big_endian, offset, size, shape, strides, unserved_type, labels); }
};

struct Filter {
  uint32_t id = 0;
  std::vector<uint32_t> parameters;
  std::string name;

  auto Fields() { return std::tie(id, parameters, name); }
};

// Where an array's bytes are, and so what its `address` and `parts` mean.
enum class Storage : uint8_t {
  kUnwritten,   // Nowhere: every element is the fill value.
  kContiguous,  // In the file from byte `address`.
  kInline,      // In FileIndex::inline_bytes from `address`: compact arrays and attributes.
  kChunked,     // In the chunks that `parts` picks from the chunk table.
  kExternal,    // In the ranges of other files that `parts` picks from FileIndex::outside.
  kHelper,      // Known to libhdf5, as the object at `address`. If it is virtual, `parts` picks its sources.
  kText,        // In column number `address` of FileIndex::text.
};

// What many arrays of a file have in common.
struct Encoding {
  Storage storage = Storage::kUnwritten;
  uint64_t element_size = 0;
  std::vector<Member> members;
  Shape chunk_shape;            // Empty unless chunked.
  std::vector<Filter> filters;  // In the order of writing.
  std::string fill;             // One element, or empty for zeros.
  std::string helper_reason;    // Why a helper must read it.
  std::string problem;          // If not empty, why it can't be read and the way out. Nothing else is then valid.
  bool column_major = false;    // The first dimension varies fastest. Only if contiguous.

  auto Fields() {
    return std::tie(storage, element_size, members, chunk_shape, filters, fill, helper_reason, problem, column_major);
  }
};

// Consecutive items of one of FileIndex's tables.
struct Slice {
  uint32_t first = 0;
  uint32_t count = 0;

  template <typename T>
  std::span<const T> of(const std::vector<T>& table) const {
    return std::span(table).subspan(first, count);
  }
  auto Fields() { return std::tie(first, count); }
};

// A dataset or an attribute.
struct Array {
  Shape shape;
  uint64_t address = 0;
  Slice parts;
  Slice attributes;
  uint32_t encoding = 0;

  auto Fields() { return std::tie(shape, address, parts, attributes, encoding); }
};

struct Group {
  Slice children;
  Slice attributes;

  auto Fields() { return std::tie(children, attributes); }
};

// The name of an attribute whose problem says why an object's attributes could not all be listed.
inline constexpr char kUnlistedAttributes[] = "";

// A name in a group, or an attribute's. Those of one slice are sorted by byte.
struct Entry {
  enum class Kind : uint8_t { kGroup, kArray, kLink };

  std::string name;
  Kind kind = Kind::kArray;
  uint32_t target = 0;  // In FileIndex::groups, arrays or outside.

  auto Fields() { return std::tie(name, kind, target); }
};

// What a link, a virtual dataset or external storage points to.
struct Outside {
  std::string file;     // As stored; empty for this file.
  std::string path;     // Of an object in it, or
  uint64_t offset = 0;  // a range of its bytes.
  uint64_t size = 0;    // For a virtual dataset's source that is taken whole, its number of elements.
  Shape least_shape;    // For one that is taken in part.

  auto Fields() { return std::tie(file, path, offset, size, least_shape); }
};

// A chunk that has been written. An array's are sorted by number.
struct Chunk {
  uint64_t number = 0;  // In the array's grid of chunks, in C order.
  uint64_t offset = 0;
  uint32_t size = 0;
  uint32_t skipped_filters = 0;  // Bit i is set if filter i was not applied.

  auto Fields() { return std::tie(number, offset, size, skipped_filters); }
};

struct FileIndex {
  std::vector<Group> groups;  // The root is the first.
  std::vector<Array> arrays;
  std::vector<Entry> entries;
  std::vector<Encoding> encodings;
  std::vector<Outside> outside;
  std::vector<Chunk> chunks;  // Empty if a large table is kept on disk.
  uint64_t chunk_count = 0;
  std::string inline_bytes;
  uint64_t heap_base = 0;  // What heap addresses count from: the size of the user block.
  uint8_t address_size = 8;
  uint8_t length_size = 8;
  uint64_t checksum = 0;  // Of the file's first and last 64 KiB, or of all its text.
  Format format = Format::kHdf5;
  TextTable text;

  auto Fields() {
    return std::tie(groups, arrays, entries, encodings, outside, chunks, chunk_count, inline_bytes, heap_base,
                    address_size, length_size, checksum, format, text);
  }
};

// Decodes ToWire(index). Whatever the bytes, an index that comes back is consistent: every slice, target, member and
// size in it is within bounds.
absl::StatusOr<FileIndex> DecodeIndex(absl::string_view bytes);

// Null if there is no such entry.
const Entry* FindEntry(std::span<const Entry> entries, absl::string_view name);

// The offsets of a member's values within an element, in C order.
std::vector<uint64_t> ValueOffsets(const Member& member);

// "int32", "str" or "variable-length uint8", for people.
std::string TypeName(const Member& member);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_INDEX_H_
