// Who this rank is, and how it finds the others through the daemon.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_RENDEZVOUS_H_
#define SHARDFEED_CLIENT_COLLECTIVE_RENDEZVOUS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardfeed/group.h"

namespace shardfeed {

// The options, with all that they leave to the environment filled in, except perhaps the local rank. The host is
// numeric.
absl::StatusOr<GroupOptions> CompleteOptions(GroupOptions options);

struct Meeting {
  std::vector<std::string> offers;  // For each rank, or from each.
  std::string leader;
  uint64_t local_rank = 0;
};

// Blocks until all ranks have come. They must agree on `settings`.
absl::StatusOr<Meeting> Meet(const GroupOptions& complete, const std::string& settings, const Meeting& own);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_RENDEZVOUS_H_
