#include "client/receiver.h"

#include "client/batch_assembler.h"
#include "common/status.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

constexpr std::chrono::milliseconds kReportInterval(500);

// What a queued batch costs beside its bytes, so that tiny ones are bounded too.
constexpr uint64_t kBatchOverhead = 1024;

absl::Status Cancelled() { return absl::CancelledError("the stream was cancelled"); }

}  // namespace

// One call of Feed.Stream, from the first batch that has not been received.
class Stream::Receiver::Attempt {
 public:
  Attempt(Receiver& receiver, Attempts& attempts, const std::shared_ptr<grpc::Channel>& channel)
      : receiver_(receiver),
        attempts_(attempts),
        stub_(channel),
        call_(channel, "Stream", receiver.request_),
        assembler_(receiver.recycler_),
        before_(receiver.received_) {
    std::lock_guard lock(receiver_.mutex_);
    before_.waited = receiver_.ConsumedNow().waited;
    receiver_.call_ = &call_;
    if (receiver_.cancelled_) call_.Cancel();
  }

  ~Attempt() {
    std::lock_guard lock(receiver_.mutex_);
    receiver_.call_ = nullptr;
  }

  Outcome Run() {
    while (true) {
      const bool reads = WaitForWork();
      if (is_last_report_ || Clock::now() >= next_report_) Report();
      if (is_last_report_ || receiver_.IsCancelled()) return {is_last_report_ ? absl::OkStatus() : Cancelled(), true};
      if (!reads) continue;
      // With every batch received only warnings can come, and the trainer's progress matters more.
      const auto patience = has_all() ? Clock::duration(0) : next_report_ - Clock::now();
      const FrameCall::Result result = call_.Read(std::chrono::system_clock::now() + patience);
      if (result == FrameCall::Result::kEnded) return Ended();
      if (result == FrameCall::Result::kTimedOut) continue;
      if (absl::Status status = TakeFrame(); !status.ok()) return {std::move(status), true};
    }
  }

 private:
  bool has_all() const { return stream_id_ && receiver_.request_.max_batches() == 0; }

  // Returns whether to read.
  bool WaitForWork() {
    Receiver& r = receiver_;
    std::unique_lock lock(r.mutex_);
    const auto has_room = [&] {
      return !has_all() && (r.queue_.empty() || r.queued_bytes_ < r.connection_->options().prefetch_bytes);
    };
    const auto is_done = [&] { return has_all() && r.queue_.empty(); };
    r.for_thread_.wait_until(lock, next_report_, [&] { return r.cancelled_ || has_room() || is_done(); });
    is_last_report_ = is_done();
    return has_room() || has_all();
  }

  // Counts from where this call began. A report that is lost costs only the status some accuracy.
  void Report() {
    next_report_ = Clock::now() + kReportInterval;
    if (!stream_id_) return;
    std::unique_lock lock(receiver_.mutex_);
    const Consumed now = receiver_.ConsumedNow();
    lock.unlock();
    v1::ReportRequest request;
    request.set_stream_id(*stream_id_);
    request.set_batches(now.batches - std::min(now.batches, before_.batches));
    request.set_samples(now.samples - std::min(now.samples, before_.samples));
    request.set_size_bytes(now.bytes - std::min(now.bytes, before_.bytes));
    request.set_waited_microseconds(
        std::chrono::duration_cast<std::chrono::microseconds>(now.waited - before_.waited).count());
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(1));
    v1::ReportResponse response;
    stub_.Report(&context, request, &response);
    next_report_ = Clock::now() + kReportInterval;
  }

  Outcome Ended() {
    Outcome outcome = call_.Finish();
    if (has_all()) return {absl::OkStatus(), true};
    if (outcome.status.ok()) {
      return {absl::InternalError("the server ended the stream early; check that it is a shardfeed daemon"), true};
    }
    return outcome;
  }

  absl::Status TakeFrame() {
    SF_ASSIGN_OR_RETURN(std::optional<Batch> batch, assembler_.Add(call_.frame()));
    const v1::Frame& message = assembler_.message();
    if (!message.warning().empty()) receiver_.connection_->Warn(message.warning());
    if (message.has_start()) return TakeStart(message.start());
    if (!batch) return absl::OkStatus();
    v1::StreamRequest& request = receiver_.request_;
    if (!stream_id_ || has_all()) {
      return absl::InternalError("the server sent a batch too many; check that it is a shardfeed daemon");
    }
    request.set_state(batch->state);
    request.set_skip_steps(request.num_workers() - 1);
    request.set_max_batches(request.max_batches() - 1);
    attempts_.NoteProgress();

    Consumed& received = receiver_.received_;
    const uint64_t bytes = assembler_.batch_bytes();
    received = {received.batches + 1, received.samples + batch->ids.size(), received.bytes + bytes};
    std::unique_lock lock(receiver_.mutex_);
    receiver_.queued_bytes_ += bytes + kBatchOverhead;
    receiver_.queue_.push_back({*std::move(batch), bytes});
    lock.unlock();
    receiver_.for_trainer_.notify_one();
    return absl::OkStatus();
  }

  // From here on the request carries a state, so a daemon with other data refuses it.
  absl::Status TakeStart(const v1::StreamStart& start) {
    v1::StreamRequest& request = receiver_.request_;
    stream_id_ = start.stream_id();
    attempts_.NoteConnected();
    std::lock_guard lock(receiver_.mutex_);
    if (receiver_.start_ && start.batches() != request.max_batches()) {
      return absl::InternalError(
          "after reconnecting, the server offers another number of batches; run one version on all daemons");
    }
    if (!receiver_.start_) receiver_.start_ = start;
    request.set_state(start.state());
    request.clear_epoch();
    request.set_max_batches(start.batches());
    receiver_.for_trainer_.notify_all();
    return absl::OkStatus();
  }

  Receiver& receiver_;
  Attempts& attempts_;
  v1::Feed::Stub stub_;
  FrameCall call_;
  BatchAssembler assembler_;
  Consumed before_;
  std::optional<uint64_t> stream_id_;
  Clock::time_point next_report_ = Clock::now() + kReportInterval;
  bool is_last_report_ = false;
};

Stream::Receiver::Receiver(std::shared_ptr<const Connection> connection, v1::StreamRequest request)
    : connection_(std::move(connection)),
      request_(std::move(request)),
      recycler_(connection_->options().prefetch_bytes),
      thread_(&Receiver::Run, this) {}

Stream::Receiver::~Receiver() {
  std::unique_lock lock(mutex_);
  const bool is_reporting_end = start_ && consumed_.batches == start_->batches();
  lock.unlock();
  if (!is_reporting_end) Cancel();
  thread_.join();
}

void Stream::Receiver::Run() {
  absl::Status status = Receive();
  std::lock_guard lock(mutex_);
  end_ = std::move(status);
  for_trainer_.notify_all();
}

absl::Status Stream::Receiver::Receive() {
  Attempts attempts(*connection_, false);
  while (true) {
    const std::shared_ptr<grpc::Channel> channel = attempts.Connect([this] { return IsCancelled(); });
    const Outcome outcome = channel == nullptr ? NoAnswer() : Attempt(*this, attempts, channel).Run();
    // After a break, the daemon may still hold this very stream's memory.
    const bool may_pass = start_ && absl::IsResourceExhausted(outcome.status);
    if (outcome.was_refused && !may_pass) return outcome.status;
    SF_ASSIGN_OR_RETURN(const Clock::duration pause, attempts.AfterFailure(outcome));
    std::unique_lock lock(mutex_);
    if (for_thread_.wait_for(lock, pause, [this] { return cancelled_; })) return Cancelled();
  }
}

bool Stream::Receiver::IsCancelled() {
  std::lock_guard lock(mutex_);
  return cancelled_;
}

Stream::Receiver::Consumed Stream::Receiver::ConsumedNow() const {
  Consumed now = consumed_;
  if (waiting_since_) now.waited += Clock::now() - *waiting_since_;
  return now;
}

absl::Status Stream::Receiver::WaitForStart() {
  std::unique_lock lock(mutex_);
  for_trainer_.wait(lock, [this] { return start_ || end_; });
  return start_ ? absl::OkStatus() : *end_;
}

absl::StatusOr<std::optional<Batch>> Stream::Receiver::Next() {
  std::unique_lock lock(mutex_);
  if (queue_.empty() && !waiting_since_) waiting_since_ = Clock::now();
  for_trainer_.wait(lock, [this] { return cancelled_ || end_ || !queue_.empty(); });
  consumed_ = ConsumedNow();
  waiting_since_.reset();
  if (cancelled_) return Cancelled();
  if (queue_.empty()) {
    if (!end_->ok()) return *end_;
    return std::nullopt;
  }
  Queued next = std::move(queue_.front());
  queue_.pop_front();
  const bool was_full = queued_bytes_ >= connection_->options().prefetch_bytes;
  queued_bytes_ -= next.bytes + kBatchOverhead;
  consumed_ = {consumed_.batches + 1, consumed_.samples + next.batch.ids.size(), consumed_.bytes + next.bytes,
               consumed_.waited};
  if (was_full || queue_.empty()) for_thread_.notify_one();
  return std::move(next.batch);
}

void Stream::Receiver::Cancel() {
  std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (call_ != nullptr) call_->Cancel();
  for_thread_.notify_all();
  for_trainer_.notify_all();
}

Stream::Stream(std::unique_ptr<Receiver> receiver) : receiver_(std::move(receiver)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

absl::StatusOr<std::optional<Batch>> Stream::Next() { return receiver_->Next(); }
void Stream::Cancel() { receiver_->Cancel(); }
uint64_t Stream::batches() const { return receiver_->start().batches(); }
uint64_t Stream::steps_per_epoch() const { return receiver_->start().steps_per_epoch(); }

}  // namespace shardfeed
