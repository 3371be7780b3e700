#ifndef SHARDFEED_CLIENT_RECEIVER_H_
#define SHARDFEED_CLIENT_RECEIVER_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "client/connection.h"
#include "client/frame_call.h"
#include "common/buffer_recycler.h"
#include "shardfeed/client.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// A stream's background thread, and the queue that it fills.
class Stream::Receiver {
 public:
  Receiver(std::shared_ptr<const Connection> connection, v1::StreamRequest request);
  ~Receiver();

  // Until the daemon has accepted the request, or it has failed.
  absl::Status WaitForStart();

  absl::StatusOr<std::optional<Batch>> Next();
  void Cancel();

  // After WaitForStart.
  const v1::StreamStart& start() const { return *start_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Queued {
    Batch batch;
    uint64_t bytes;
  };

  // What the trainer has done since the stream began.
  struct Consumed {
    uint64_t batches = 0;
    uint64_t samples = 0;
    uint64_t bytes = 0;
    Clock::duration waited{};
  };

  class Attempt;

  void Run();
  absl::Status Receive();
  bool IsCancelled();
  Consumed ConsumedNow() const;

  const std::shared_ptr<const Connection> connection_;
  v1::StreamRequest request_;  // Always asks for what has not yet been received.
  BufferRecycler recycler_;
  Consumed received_;  // What will have been consumed once the queue is empty.

  std::mutex mutex_;
  std::condition_variable for_trainer_;
  std::condition_variable for_thread_;
  std::optional<v1::StreamStart> start_;
  std::deque<Queued> queue_;
  uint64_t queued_bytes_ = 0;
  Consumed consumed_;
  std::optional<Clock::time_point> waiting_since_;
  std::optional<absl::Status> end_;
  bool cancelled_ = false;
  FrameCall* call_ = nullptr;
  std::thread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_RECEIVER_H_
