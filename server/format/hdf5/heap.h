// Variable-length values, which an array refers to and HDF5's global heap holds.
#ifndef SHARDFEED_SERVER_FORMAT_HDF5_HEAP_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/format/array/array_shard.h"
#include "server/storage/range_set.h"

namespace shardfeed::server {

// The stored bytes of the values that `references` point to, each of which is the member within an element that was
// read from the array. Errors name the array. For all of these, the array does not need a helper.
absl::StatusOr<std::vector<std::string>> ReadHeapValues(const ArrayRef& ref, Shard::References references);

// Adds where one such value lies, as far as its reference tells.
void AddHeapRange(const ArrayRef& ref, const std::byte* reference, RangeSet& ranges);

// How many numbers or characters each of those values has. Reads nothing.
absl::StatusOr<std::vector<uint64_t>> HeapLengths(const ArrayRef& ref, Shard::References references);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_HEAP_H_
