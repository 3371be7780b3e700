#ifndef SHARDFEED_SERVER_FORMAT_HDF5_VIRTUAL_PARTS_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_VIRTUAL_PARTS_H_

#include <vector>

#include "server/format/hdf5/library.h"
#include "server/format/projection.h"

namespace shardfeed::server::hdf5 {

// A run for each dimension.
using Box = std::vector<Run>;

// The selection that each of a virtual dataset's mappings fills. None for any other dataset.
std::vector<Id> MappedSelections(hid_t dataset);

// Cuts `whole` into boxes that each meet few of the mappings, since libhdf5 keeps every source of one read open, at a
// descriptor and half a MiB each.
std::vector<Box> SplitByMappings(const Box& whole, const std::vector<Id>& mappings);

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_VIRTUAL_PARTS_H_
