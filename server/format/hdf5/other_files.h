#ifndef SHARDFEED_SERVER_FORMAT_HDF5_OTHER_FILES_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_OTHER_FILES_H_

#include <memory>

#include "server/format/array/array_shard.h"
#include "server/format/file_set.h"

namespace shardfeed::server::hdf5 {

// The sources of a virtual dataset, or the files of external storage, as for Shard::FindOtherFiles.
absl::StatusOr<std::unique_ptr<OtherFiles>> FindSources(Node array, FileSet& set);

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_OTHER_FILES_H_
