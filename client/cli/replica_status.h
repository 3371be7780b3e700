#ifndef SHARDFEED_CLIENT_CLI_REPLICA_STATUS_H_
#define SHARDFEED_CLIENT_CLI_REPLICA_STATUS_H_

#include <string>
#include <vector>

#include "client/replicas/connection.h"
#include "shardfeed/v1/admin.pb.h"

namespace shardfeed {

struct ReplicaStatus {
  std::string target;
  absl::StatusOr<v1::GetStatusResponse> status;
};

// Asks all replicas at once. It fails only if none answers.
absl::StatusOr<std::vector<ReplicaStatus>> AskForStatus(Connection& connection, const std::optional<std::string>& job);

// Each job once, with its streams from all replicas. Where there are several, a stream's peer says which has it.
std::vector<v1::Job> MergeJobs(const std::vector<ReplicaStatus>& replicas, const std::optional<std::string>& name);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_REPLICA_STATUS_H_
