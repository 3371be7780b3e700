// Decides, from what the ranks have last said, whether a group has failed and who is at fault. It does no I/O.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_JUDGE_H_
#define SHARDFEED_CLIENT_COLLECTIVE_JUDGE_H_

#include <chrono>
#include <optional>
#include <span>

#include "client/collective/pulse.h"

namespace shardfeed {

// What is known of one rank.
struct Sighting {
  uint64_t rank = 0;
  Pulse pulse;
  std::chrono::steady_clock::duration silence{};
  bool has_hung_up = false;
};

std::optional<Verdict> Judge(std::span<const Sighting> ranks, std::chrono::milliseconds heartbeat_timeout);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_JUDGE_H_
