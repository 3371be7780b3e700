// Variable-length values, which an array refers to and HDF5's global heap holds.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_HEAP_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/format/array/helper_pool.h"
#include "server/format/indexed_file.h"
#include "server/storage/range_set.h"

namespace shardfeed::server {

// The stored bytes of the values that `references` point to, each of which is `member` within an element that was
// read from the array. Errors name the array.
absl::StatusOr<std::vector<std::string>> ReadHeapValues(const ArrayRef& ref, const Member& member,
                                                        std::span<const std::byte* const> references,
                                                        HelperPool& helpers);

// Adds where one such value lies, as far as its reference tells. The array does not need a helper, and is not text.
void WishHeapValue(const ArrayRef& ref, const Member& member, const std::byte* reference, RangeSet& ranges);

// How many numbers or characters each of those values has. Reads no value unless the array needs a helper.
absl::StatusOr<std::vector<uint64_t>> ReadHeapLengths(const ArrayRef& ref, const Member& member,
                                                      std::span<const std::byte* const> references,
                                                      HelperPool& helpers);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_HEAP_H_
