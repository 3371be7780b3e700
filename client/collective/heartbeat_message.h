// What a rank and rank 0 tell each other several times a second.
#ifndef SHARDFEED_CLIENT_COLLECTIVE_HEARTBEAT_MESSAGE_H_
#define SHARDFEED_CLIENT_COLLECTIVE_HEARTBEAT_MESSAGE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace shardfeed {

struct HeartbeatMessage {
  enum class State : uint64_t {
    kRunning,
    kLeaving,   // It will make no more calls.
    kTimedOut,  // In its latest call.
    kFailed,
  };

  struct Numbers {
    uint64_t token = 0;  // The group's, so that no stranger is taken for a rank.
    uint64_t rank = 0;   // The sender. In a verdict, the rank at fault.
    State state = State::kRunning;
    uint64_t begun = 0;     // Calls, of which joining is the first.
    uint64_t finished = 0;  // From rank 0: by all ranks.
    uint64_t history = 0;   // A hash of the calls begun.
    uint64_t code = 0;      // A verdict's status code.
  };

  Numbers numbers;
  std::string text;  // The latest call, or what failed.
};

// Why a group has ended.
struct Verdict {
  uint64_t culprit;
  absl::Status status;
};

void SendHeartbeat(int socket, const HeartbeatMessage& message);

// Nothing if the peer has gone or is no rank.
std::optional<HeartbeatMessage> ReceiveHeartbeat(int socket, uint64_t token);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_HEARTBEAT_MESSAGE_H_
