#ifndef SHARDFEED_CLIENT_REPLICAS_FAILBACK_H_
#define SHARDFEED_CLIENT_REPLICAS_FAILBACK_H_

#include <atomic>
#include <string>
#include <thread>

#include "client/replicas/connection.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// Watches for the replica that a stream prefers, while the stream is on another. Otherwise a rolling restart would
// leave all streams on the replicas that went first.
class Failback {
 public:
  // It looks less often after each of the route's `letdowns`. `connection` outlives it.
  Failback(const Connection& connection, v1::StreamRequest request, std::string target, int letdowns);

  bool should_move() const { return should_move_; }

 private:
  std::atomic<bool> should_move_ = false;
  std::jthread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_REPLICAS_FAILBACK_H_
