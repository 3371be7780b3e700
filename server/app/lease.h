// The life of a daemon that Python's shardfeed.serve() has started. client/python/shardfeed/_serve.py is the other
// side.
#ifndef SHARDFEED_SERVER_APP_LEASE_H_
#define SHARDFEED_SERVER_APP_LEASE_H_

#include <filesystem>

#include "absl/status/status.h"

namespace shardfeed::server {

// For a daemon that several ranks share: it stops being the child of the one that started it, and takes all the cores
// of its cpuset in place of that rank's. Call before any thread starts.
absl::Status LeaveStartingRank();

// Each user holds a shared lock on `folder`/users, which the kernel drops however the user ends. Once none is left, a
// thread removes the folder and ends the process.
absl::Status EndWithLastUser(const std::filesystem::path& folder);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_LEASE_H_
