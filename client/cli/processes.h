// Starting and ending the processes of a launch.
#ifndef SHARDFEED_CLIENT_CLI_PROCESSES_H_
#define SHARDFEED_CLIENT_CLI_PROCESSES_H_

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/rank_variables.h"
#include "common/handle.h"

namespace shardfeed {

struct RankProcess {
  pid_t id = 0;  // Also its process group's.
  Descriptor output;
  Descriptor errors;
};

// The process is killed if the calling thread ends. A command that can't be run exits as in a shell. No other thread
// may be running.
absl::StatusOr<RankProcess> StartRank(const std::vector<std::string>& command, const Variables& variables,
                                      bool takes_input);

// Ends all descendants of this process, which is a subreaper, and waits for them: those that are still there after
// `term` get TERM, and after `kill` KILL.
void EndDescendants(std::chrono::milliseconds term, std::chrono::milliseconds kill);

// As a shell gives it, from waitpid's status.
int ExitCodeOf(int status);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_PROCESSES_H_
