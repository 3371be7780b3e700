// Enough to find and decode any element of arrays that are stored whole or in chunks, with no library for their format.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_INDEX_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/tree.h"

namespace shardfeed::server {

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
  kInline,      // In ArrayIndex::inline_bytes from `address`: compact arrays and attributes.
  kChunked,     // In the chunks that `parts` picks from the chunk table.
  kExternal,    // In the ranges of other files that `parts` picks from ArrayIndex::outside.
  kHelper,      // Known to a library, as the object at `address`. If it is virtual, `parts` picks its sources.
};

// What many arrays of a file have in common.
struct Encoding : Type {
  Storage storage = Storage::kUnwritten;
  std::vector<Filter> filters;  // In the order of writing.
  std::string fill;             // One element, or empty for zeros.
  std::string helper_reason;    // Why a helper must read it.
  bool column_major = false;    // The first dimension varies fastest. Only if contiguous.

  auto Fields() {
    return std::tuple_cat(Type::Fields(), std::tie(storage, filters, fill, helper_reason, column_major));
  }
};

struct Placement {
  uint64_t address = 0;
  Slice parts;
  uint32_t encoding = 0;

  auto Fields() { return std::tie(address, parts, encoding); }
};

// What a virtual dataset or external storage points to.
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

struct ArrayIndex : Tree {
  std::vector<Placement> placements;  // By array.
  std::vector<Encoding> encodings;
  std::vector<Outside> outside;
  std::vector<Chunk> chunks;  // Empty if a ChunkTable has them.
  uint64_t chunk_count = 0;
  std::string inline_bytes;
  uint64_t heap_base = 0;  // What references count from.
  uint8_t address_size = 8;
  uint8_t length_size = 8;

  // A file that is one array, of this name.
  static ArrayIndex OfOne(std::string name, Shape shape, Placement placement, Encoding encoding);

  auto Fields() {
    return std::tuple_cat(Tree::Fields(), std::tie(placements, encodings, outside, chunks, chunk_count, inline_bytes,
                                                   heap_base, address_size, length_size));
  }
};

// Decodes ToWire(index). Whatever the bytes, an index that comes back is consistent: every slice, target, member and
// size in it is within bounds.
absl::StatusOr<ArrayIndex> DecodeIndex(absl::string_view bytes);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_ARRAY_INDEX_H_
