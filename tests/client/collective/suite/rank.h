// The suite's program runs itself as each rank.
#ifndef SHARDFEED_TESTS_CLIENT_COLLECTIVE_SUITE_RANK_H_
#define SHARDFEED_TESTS_CLIENT_COLLECTIVE_SUITE_RANK_H_

#include <string>

#include "shardfeed/group.h"

namespace shardfeed {

// Checks every collective's results, with GoogleTest's macros.
void CheckCollectives(Group& group);

// Prints "ready" once it is under way, and at the end its group's status. `culprit` is the rank that misbehaves.
int RunRank(const std::string& scenario, uint64_t culprit);

}  // namespace shardfeed

#endif  // SHARDFEED_TESTS_CLIENT_COLLECTIVE_SUITE_RANK_H_
