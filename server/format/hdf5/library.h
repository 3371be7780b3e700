// libhdf5's handles and errors. Everything in this folder runs in a helper process, on its one thread.
#ifndef SHARDFEED_SERVER_FORMAT_HDF5_LIBRARY_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_LIBRARY_H_

#include <hdf5.h>

#include <string>

#include "common/handle.h"

namespace shardfeed::server::hdf5 {

// Any identifier that the library counts references to.
using Id = Handle<hid_t, H5Idec_ref>;

// The cause of the call that has just failed, and the way out.
std::string ExplainFailure();

// The same, for damage that the library did not notice.
std::string ExplainDamage(const std::string& cause);

// For a file that a writer has not closed, turns an explanation of damage into one of that. Leaves others as they are.
std::string BlameWriter(const std::string& explanation);

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_LIBRARY_H_
