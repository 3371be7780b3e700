#ifndef SHARDFEED_CLIENT_RECEIVER_H_
#define SHARDFEED_CLIENT_RECEIVER_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "client/consumption.h"
#include "client/replicas/connection.h"
#include "client/transport/frame_call.h"
#include "client/transport/raw_batch.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// A stream's background thread, and the queue that it fills. Thread-safe.
class Receiver {
 public:
  // Batches that come by gRPC are put where `allocate` says. At most `most_ahead` batches are received ahead of their
  // use. A trainer in another process counts in `asks` the batches that it has wanted so far.
  Receiver(std::shared_ptr<const Connection> connection, v1::StreamRequest request, Allocator allocate,
           uint64_t most_ahead = UINT64_MAX, const std::atomic<uint64_t>* asks = nullptr);
  ~Receiver();

  // Until the daemon has accepted the request, or it has failed.
  absl::Status WaitForStart();

  // After WaitForStart.
  const v1::StreamStart& start() const { return *start_; }
  uint64_t left_out() const { return start_->left_out() + left_out_; }
  uint64_t steps_per_epoch() const { return steps_per_epoch_; }

  // For a trainer in this process: asks and takes, with a copy where keeping the batch would stall the stream.
  absl::StatusOr<std::optional<Batch>> Next();

  // Looks at the count of asks now, and not only before the next report. Only asks make room for more batches, and
  // count as progress.
  void NoteAsks();

  // How many batches of this one's size can be on their way at once.
  uint64_t Depth(const RawBatch& batch) const;

  // Blocks for the next batch, asked for or not.
  absl::StatusOr<std::optional<RawBatch>> Take();

  // Tells the daemon at once what has been consumed. No report makes up for the last, so that one waits longer.
  void Report(bool is_last);

  void Cancel();

 private:
  using Clock = std::chrono::steady_clock;

  // A call that the daemon has accepted.
  struct Accepted {
    Channel channel;
    uint64_t stream_id;
    Consumption::Totals before;
  };

  class Attempt;

  void Run();
  absl::Status ReceiveEpochs();
  absl::Status Receive();
  bool IsInLastRequest() const { return requests_left_ == 1 || steps_left_ == 0; }
  void WaitForRoomAfterBreak();
  bool IsCancelled();
  bool HasRoom() const;

  const std::shared_ptr<const Connection> connection_;
  v1::StreamRequest request_;  // Always asks for what has not yet been received.
  const Allocator allocate_;
  const uint64_t most_ahead_;
  std::atomic<uint64_t> own_asks_ = 0;
  const std::atomic<uint64_t>& asks_;
  const Clock::time_point began_ = Clock::now();
  bool shares_memory_;
  // With new_files there is a request for each epoch.
  uint64_t requests_left_ = 1;
  uint64_t end_epoch_ = 0;  // If it is given, that count comes from the first answer.
  uint64_t steps_left_ = UINT64_MAX;
  std::optional<v1::StreamStart> request_start_;
  std::atomic<uint64_t> steps_per_epoch_ = 0;
  std::atomic<uint64_t> left_out_ = 0;  // As of the latest batch to arrive.
  const std::shared_ptr<std::atomic<uint64_t>> slots_held_ = std::make_shared<std::atomic<uint64_t>>(0);

  std::mutex mutex_;
  std::condition_variable for_trainer_;
  std::condition_variable for_thread_;
  std::optional<v1::StreamStart> start_;
  std::optional<Accepted> accepted_;
  std::deque<RawBatch> queue_;
  Consumption consumption_;
  std::optional<absl::Status> end_;
  bool has_last_ = false;
  bool relays_slots_ = false;  // Going by the latest batch.
  bool cancelled_ = false;
  FrameCall* call_ = nullptr;
  std::thread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_RECEIVER_H_
