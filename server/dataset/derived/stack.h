#ifndef SHARDFEED_SERVER_DATASET_DERIVED_STACK_H_
#define SHARDFEED_SERVER_DATASET_DERIVED_STACK_H_

#include <string>
#include <vector>

#include "server/convention/scaling.h"
#include "server/format/file_set.h"

namespace shardfeed::server {

// An array of numbers that gives a stack some of its channels.
struct StackPart {
  Column column;
  Scaling scaling;
  uint64_t channels = 1;
  bool has_channels_last = false;
};

// The parts' values, unpacked, with the shape [rows, channels, ...]. `grid` is the shape of one channel of one row.
Column StackOf(FileSet& set, const std::string& name, std::vector<StackPart> parts, const Shape& grid, DType dtype);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DERIVED_STACK_H_
