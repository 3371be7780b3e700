#ifndef SHARDFEED_SERVER_FORMAT_HDF5_FILE_INDEXER_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_FILE_INDEXER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/format/array/array_index.h"
#include "server/format/hdf5/driver.h"

namespace shardfeed::server::hdf5 {

// Every group, dataset, attribute and link of a file. Links are noted, not followed.
absl::StatusOr<ArrayIndex> IndexFile(Driver& driver, const std::string& name, uint64_t file_size);

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_FILE_INDEXER_H_
