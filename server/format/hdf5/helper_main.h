#ifndef SHARDFEED_SERVER_FORMAT_HDF5_HELPER_MAIN_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_HELPER_MAIN_H_

namespace shardfeed::server::hdf5 {

// Answers the daemon's requests on standard input until it closes that, and then ends the process.
[[noreturn]] void RunHelper();

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_HELPER_MAIN_H_
