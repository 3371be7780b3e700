// Decides, from what the ranks have last said, whether a group has failed and who is at fault. It does no I/O.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_FAILURE_DETECTOR_H_
#define SHARDFEED_CLIENT_COLLECTIVE_FAILURE_DETECTOR_H_

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <span>

#include "client/collective/heartbeat_message.h"

namespace shardfeed {

// What is known of one rank.
struct Sighting {
  uint64_t rank = 0;
  HeartbeatMessage message;
  std::chrono::steady_clock::duration silence{};
  bool has_hung_up = false;
};

std::optional<Verdict> DetectFailure(std::span<const Sighting> ranks, std::chrono::milliseconds heartbeat_timeout);

// Rank 0's latest calls. Where calls are only queued, or match by chance, ranks that disagree go on, and may never be
// seen at the same call.
class CallLog {
 public:
  void Add(const HeartbeatMessage& call);

  // Compares each rank with rank 0 as that was at the same call, now or once it has got there.
  std::optional<Verdict> Check(std::span<const Sighting> ranks);

 private:
  std::deque<HeartbeatMessage> calls_;
  std::map<uint64_t, Sighting> ahead_;  // By rank.
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_FAILURE_DETECTOR_H_
