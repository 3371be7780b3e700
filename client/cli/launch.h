// `shardfeed launch`: one host's ranks of a job.
#ifndef SHARDFEED_CLIENT_CLI_LAUNCH_H_
#define SHARDFEED_CLIENT_CLI_LAUNCH_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shardfeed {

struct LaunchOptions {
  uint64_t ranks = 0;  // On each node.
  uint64_t nodes = 1;
  std::optional<uint64_t> node_rank;
  std::string master;
  std::string run_id;
  std::string server;
  std::string rendezvous;
  bool shows_only_rank_0 = false;
  std::chrono::milliseconds grace = std::chrono::seconds(10);  // From a signal to KILL.
  std::vector<std::string> command;
};

// Returns the exit code. Call it before any thread starts.
absl::StatusOr<int> LaunchRanks(const LaunchOptions& options);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_LAUNCH_H_
