#ifndef SHARDFEED_SERVER_FORMAT_HDF5_TYPES_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_TYPES_H_

#include <cstdint>
#include <vector>

#include "server/format/array/array_index.h"
#include "server/format/hdf5/library.h"

namespace shardfeed::server::hdf5 {

// An HDF5 type, flattened.
struct ElementType {
  uint64_t size = 0;
  std::vector<Member> members;
  bool needs_conversion = false;  // Some number has a width or a bit layout that no DType has.

  bool HasHeapValues() const;
};

// How a type's elements lie in a file whose addresses take `address_size` bytes.
ElementType DescribeStored(hid_t type, size_t address_size);

// The type to read it with: itself, or one with the nearest standard numbers if it needs conversion.
Id MemoryType(hid_t type);

// How the library lays out a MemoryType's elements.
ElementType DescribeInMemory(hid_t memory_type);

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_TYPES_H_
