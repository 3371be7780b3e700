#ifndef SHARDFEED_CLIENT_LAUNCH_LAUNCHER_H_
#define SHARDFEED_CLIENT_LAUNCH_LAUNCHER_H_

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace shardfeed {

// Which rank of how many this process is.
struct Launch {
  uint64_t rank = 0;
  uint64_t world_size = 1;
  std::string source;   // The variables that gave the rank; empty if none did.
  std::string warning;  // If they leave a doubt.

  // Of the launcher's own ranks. The first is left out if the process has named another rank.
  std::optional<uint64_t> local_rank;
  std::optional<uint64_t> local_world_size;
  bool spans_hosts = false;

  std::string run;  // The same on all ranks of one launch; empty with no launcher.
  // Since the launcher started this attempt, where `run` is the same for earlier ones.
  std::optional<std::chrono::milliseconds> age;
};

std::string MachineName();

// The rules of docs/launch.md, for C++ and Python alike. What is given overrides the variables, and with both given it
// can't fail. `trainer` is the process whose place it is.
absl::StatusOr<Launch> ReadLaunch(std::optional<uint64_t> rank = std::nullopt,
                                  std::optional<uint64_t> world_size = std::nullopt, pid_t trainer = getpid());

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_LAUNCH_LAUNCHER_H_
