#ifndef SHARDFEED_CLIENT_LAUNCH_LAUNCHER_H_
#define SHARDFEED_CLIENT_LAUNCH_LAUNCHER_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace shardfeed {

// What a launcher's variables say of this process.
struct Launch {
  std::optional<uint64_t> rank;
  std::optional<uint64_t> world_size;
  std::optional<uint64_t> local_rank;
  std::optional<uint64_t> local_world_size;
  bool spans_hosts = false;
  std::string run;  // The same on all ranks of one attempt at a job; empty with no launcher.
};

// A process that `knows_its_place` needs no launcher, so it takes unreadable variables for none.
absl::StatusOr<Launch> ReadLaunch(bool knows_its_place = false);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_LAUNCH_LAUNCHER_H_
