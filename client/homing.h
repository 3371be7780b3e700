#ifndef SHARDFEED_CLIENT_HOMING_H_
#define SHARDFEED_CLIENT_HOMING_H_

#include <atomic>
#include <string>
#include <thread>

#include "client/connection.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// Watches for the replica that a stream prefers, while the stream is on another. Otherwise a rolling restart would
// leave all streams on the replicas that went first.
class Homing {
 public:
  // It looks less often after each of the route's `letdowns`. `connection` outlives it.
  Homing(const Connection& connection, v1::StreamRequest request, std::string target, int letdowns);

  bool should_move() const { return should_move_; }

 private:
  std::atomic<bool> should_move_ = false;
  std::jthread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_HOMING_H_
