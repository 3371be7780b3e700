#include "client/receiver.h"

#include <cstring>

#include "client/replicas/failback.h"
#include "client/replicas/route.h"
#include "client/replicas/run_version.h"
#include "client/requests.h"
#include "client/transport/batch_assembler.h"
#include "common/status.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

constexpr std::chrono::milliseconds kReportInterval(500);

// What a queued batch costs beside its bytes, so that tiny ones are bounded too.
constexpr uint64_t kBatchOverhead = 1024;

absl::Status WasCancelled() { return absl::CancelledError("the stream was cancelled"); }

// Workers go on taking turns, unless the epoch's steps have not been counted.
void MoveToNextEpoch(const v1::StreamStart& start, v1::StreamRequest& request) {
  const uint64_t steps = start.steps_in_first_epoch();
  const uint64_t skipped = request.skip_steps();
  const uint64_t workers = request.num_workers();
  request.set_skip_steps(steps == kUncounted ? request.worker_id()
                         : skipped >= steps  ? skipped - steps
                                             : (workers - (steps - skipped) % workers) % workers);
  request.clear_state();
  request.mutable_view()->clear_versions();
  request.set_epoch(start.epoch() + 1);
  request.set_seed(start.seed());
  request.set_shuffle(start.shuffle());
  request.set_shuffle_bytes(start.shuffle_bytes());
  request.set_lanes(start.lanes());
  request.set_shuffle_files(start.shuffle_files());
}

v1::StreamRequest ForCall(v1::StreamRequest request, const SlotBorrower* borrower,
                          std::chrono::steady_clock::duration age) {
  request.set_age_milliseconds(std::chrono::ceil<std::chrono::milliseconds>(age).count());
  if (borrower != nullptr) request.set_shared_memory_ticket(borrower->ticket());
  return request;
}

}  // namespace

// One call of Feed.Stream, from the first batch that has not been received.
class Receiver::Attempt {
 public:
  Attempt(Receiver& receiver, Route& route, const Channel& channel)
      : receiver_(receiver),
        route_(route),
        channel_(channel),
        borrower_(receiver.shares_memory_ ? SlotBorrower::Connect(channel) : nullptr),
        call_(channel, "Stream", ForCall(receiver.request_, borrower_.get(), Clock::now() - receiver.began_)),
        assembler_(receiver.allocate_, borrower_.get()) {
    std::lock_guard lock(receiver_.mutex_);
    receiver_.call_ = &call_;
    if (receiver_.cancelled_) call_.Cancel();
  }

  ~Attempt() {
    std::lock_guard lock(receiver_.mutex_);
    receiver_.call_ = nullptr;
    receiver_.accepted_.reset();
  }

  bool has_started() const { return has_started_; }

  Outcome Run() {
    while (true) {
      const bool reads = WaitForWork();
      if (is_last_report_ || Clock::now() >= next_report_) {
        receiver_.Report(is_last_report_);
        next_report_ = Clock::now() + kReportInterval;
      }
      if (is_last_report_ || receiver_.IsCancelled()) {
        return {is_last_report_ ? absl::OkStatus() : WasCancelled(), true};
      }
      if (!reads) continue;
      if (failback_ && failback_->should_move() && !has_all()) {
        return {absl::UnavailableError("it left for another replica")};
      }
      // With every batch received only warnings can come, and the trainer's progress matters more.
      const auto patience = has_all() ? Clock::duration(0) : next_report_ - Clock::now();
      const FrameCall::Result result = call_.Read(std::chrono::system_clock::now() + patience);
      if (result == FrameCall::Result::kEnded) return Ended();
      if (result == FrameCall::Result::kTimedOut) continue;
      if (absl::Status status = TakeFrame(); !status.ok()) return {std::move(status), !has_failed_to_map_};
    }
  }

 private:
  bool has_all() const { return has_started_ && receiver_.request_.max_batches() == 0; }

  // Returns whether to read.
  bool WaitForWork() {
    Receiver& r = receiver_;
    std::unique_lock lock(r.mutex_);
    const auto has_room = [&] { return !has_all() && r.HasRoom(); };
    const auto is_done = [&] { return has_all() && r.consumption_.unconsumed_batches() == 0; };
    r.for_thread_.wait_until(lock, next_report_, [&] {
      r.consumption_.NoteAsks(r.asks_);
      return r.cancelled_ || has_room() || is_done();
    });
    is_last_report_ = is_done();
    return has_room() || has_all();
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
    SF_ASSIGN_OR_RETURN(std::optional<RawBatch> batch, assembler_.Add(call_.frame()));
    const v1::Frame& message = assembler_.message();
    if (!message.warning().empty()) receiver_.connection_->Warn(message.warning());
    if (message.has_start()) return TakeStart(message.start());
    if (!batch) return absl::OkStatus();
    v1::StreamRequest& request = receiver_.request_;
    if (!has_started_ || has_all()) {
      return absl::InternalError("the server sent a batch too many; check that it is a shardfeed daemon");
    }
    request.set_state(batch->header.state());
    request.set_skip_steps(request.num_workers() - 1);
    request.set_max_batches(batch->header.is_last() ? 0 : request.max_batches() - 1);
    --receiver_.steps_left_;
    batch->header.set_is_last(has_all() && receiver_.IsInLastRequest());
    route_.NoteProgress();

    std::unique_lock lock(receiver_.mutex_);
    receiver_.consumption_.NoteArrival(batch->ids.size(), batch->header.size_bytes());
    receiver_.has_last_ = batch->header.is_last();
    receiver_.relays_slots_ = batch->header.has_slot() && &receiver_.asks_ != &receiver_.own_asks_;
    receiver_.left_out_ = batch->header.left_out();
    receiver_.queue_.push_back(*std::move(batch));
    lock.unlock();
    receiver_.for_trainer_.notify_one();
    return absl::OkStatus();
  }

  absl::Status TakeStart(const v1::StreamStart& start) {
    v1::StreamRequest& request = receiver_.request_;
    route_.NoteConnected();
    if (start.slots() > 0 && borrower_ != nullptr) {
      absl::Status mapped = borrower_->Map(start);
      has_failed_to_map_ = !mapped.ok();
      receiver_.shares_memory_ = mapped.ok();  // Or the next attempt goes by gRPC.
      if (!mapped.ok()) return mapped;
    }
    if (start.versions().empty()) SF_RETURN_IF_ERROR(CheckFirstReleaseWillDo(request));
    if (!start.change().empty()) receiver_.connection_->Warn(start.change());
    receiver_.connection_->KeepVersions(SourcesOf(request), {start.versions().begin(), start.versions().end()});
    has_started_ = true;
    std::lock_guard lock(receiver_.mutex_);
    const bool is_counted = start.batches() != kUncounted;
    if (receiver_.request_start_ && is_counted && start.batches() != request.max_batches()) {
      return absl::InternalError(
          "after reconnecting, the server offers another number of batches; run one version on all daemons");
    }
    if (!receiver_.request_start_) {
      receiver_.request_start_ = start;
      receiver_.steps_per_epoch_ = start.steps_per_epoch();
    }
    if (!receiver_.start_) {
      if (receiver_.end_epoch_ > start.epoch()) receiver_.requests_left_ = receiver_.end_epoch_ - start.epoch();
      receiver_.start_ = start;
      if (!receiver_.IsInLastRequest()) receiver_.start_->set_batches(kUncounted);
    }
    receiver_.accepted_ = {channel_, start.stream_id(), receiver_.consumption_.Arrived()};
    PinTo(start, request);
    if (receiver_.connection_->may_have_replicas()) {
      failback_.emplace(*receiver_.connection_, request, channel_.target, route_.letdowns());
    }
    if (is_counted || !request.has_max_batches()) request.set_max_batches(start.batches());
    request.set_end_epoch(start.end_epoch());
    request.set_count_steps(false);
    receiver_.has_last_ = has_all() && receiver_.IsInLastRequest();
    receiver_.for_trainer_.notify_all();
    return absl::OkStatus();
  }

  Receiver& receiver_;
  Route& route_;
  const Channel channel_;
  const std::shared_ptr<SlotBorrower> borrower_;
  FrameCall call_;
  BatchAssembler assembler_;
  std::optional<Failback> failback_;
  Clock::time_point next_report_ = Clock::now() + kReportInterval;
  bool has_started_ = false;
  bool has_failed_to_map_ = false;
  bool is_last_report_ = false;
};

Receiver::Receiver(std::shared_ptr<const Connection> connection, v1::StreamRequest request, Allocator allocate,
                   uint64_t most_ahead, const std::atomic<uint64_t>* asks)
    : connection_(std::move(connection)),
      request_(std::move(request)),
      allocate_(std::move(allocate)),
      most_ahead_(most_ahead),
      asks_(asks == nullptr ? own_asks_ : *asks),
      shares_memory_(connection_->options().transport == Transport::kAuto),
      thread_(&Receiver::Run, this) {}

Receiver::~Receiver() {
  std::unique_lock lock(mutex_);
  const bool is_reporting_end = has_last_ && consumption_.unconsumed_batches() == 0;
  lock.unlock();
  if (!is_reporting_end) Cancel();
  thread_.join();
}

void Receiver::Run() {
  absl::Status status = ReceiveEpochs();
  std::lock_guard lock(mutex_);
  end_ = std::move(status);
  for_trainer_.notify_all();
}

absl::Status Receiver::ReceiveEpochs() {
  UseKeptVersions(*connection_, request_);
  if (request_.new_files() != v1::NEW_FILES_UNSPECIFIED && request_.epochs() > 1) {
    requests_left_ = request_.epochs();
    request_.set_epochs(1);
  }
  if (request_.new_files() != v1::NEW_FILES_UNSPECIFIED) end_epoch_ = request_.end_epoch();
  if (request_.has_max_batches()) steps_left_ = request_.max_batches();
  for (v1::StreamRequest asked = request_;; --requests_left_) {
    SF_RETURN_IF_ERROR(Receive());
    if (IsInLastRequest()) return absl::OkStatus();
    MoveToNextEpoch(*request_start_, asked);
    if (asked.has_max_batches()) asked.set_max_batches(steps_left_);
    request_ = asked;
    request_start_.reset();
  }
}

absl::Status Receiver::Receive() {
  Route route(*connection_, start_.has_value());
  while (true) {
    Channel channel;
    Outcome outcome = route.Connect(
        request_, [this] { return IsCancelled(); }, channel);
    bool has_started = false;
    if (outcome.status.ok()) {
      Attempt attempt(*this, route, channel);
      outcome = attempt.Run();
      has_started = attempt.has_started();
    }
    if (outcome.status.ok()) return outcome.status;
    WaitForRoomAfterBreak();
    // After a break, the daemon may still hold this very stream's memory.
    const bool may_pass = start_ && !has_started && absl::IsResourceExhausted(outcome.status);
    SF_ASSIGN_OR_RETURN(const Clock::duration pause, route.AfterFailure(outcome, may_pass));
    std::unique_lock lock(mutex_);
    if (for_thread_.wait_for(lock, pause, [this] { return cancelled_; })) return WasCancelled();
  }
}

// So that an outage does not count against a trainer that is busy elsewhere, with a full prefetch in hand.
void Receiver::WaitForRoomAfterBreak() {
  std::unique_lock lock(mutex_);
  if (std::exchange(relays_slots_, false)) for_thread_.wait(lock, [this] { return cancelled_ || HasRoom(); });
}

bool Receiver::IsCancelled() {
  std::lock_guard lock(mutex_);
  return cancelled_;
}

// A relay passes on all of the daemon's slots, which take no memory here, so that its trainer can take them in groups.
bool Receiver::HasRoom() const {
  const uint64_t batches = consumption_.unconsumed_batches();
  return batches == 0 || relays_slots_ ||
         (batches < most_ahead_ &&
          consumption_.unconsumed_bytes() + batches * kBatchOverhead < connection_->options().prefetch_bytes);
}

uint64_t Receiver::Depth(const RawBatch& batch) const {
  const uint64_t fitting = connection_->options().prefetch_bytes / (batch.header.size_bytes() + kBatchOverhead);
  return std::min(most_ahead_, batch.header.has_slot() ? batch.payload.slots->count() : fitting);
}

// Counts from where the call began. A report that is lost costs only the status some accuracy.
void Receiver::Report(bool is_last) {
  std::unique_lock lock(mutex_);
  if (!accepted_) return;
  consumption_.NoteAsks(asks_);
  const auto [channel, stream_id, before] = *accepted_;
  const Consumption::Totals now = consumption_.Consumed();
  lock.unlock();
  v1::ReportRequest request;
  request.set_stream_id(stream_id);
  request.set_batches(now.batches - std::min(now.batches, before.batches));
  request.set_samples(now.samples - std::min(now.samples, before.samples));
  request.set_size_bytes(now.bytes - std::min(now.bytes, before.bytes));
  request.set_waited_microseconds(
      std::chrono::duration_cast<std::chrono::microseconds>(now.waited - before.waited).count());
  grpc::ClientContext context;
  channel.Authorize(context);
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(is_last ? 3 : 1));
  v1::ReportResponse response;
  v1::Feed::Stub(channel.grpc).Report(&context, request, &response);
}

absl::Status Receiver::WaitForStart() {
  std::unique_lock lock(mutex_);
  for_trainer_.wait(lock, [this] { return start_ || end_; });
  return start_ ? absl::OkStatus() : *end_;
}

void Receiver::NoteAsks() {
  std::lock_guard lock(mutex_);
  const bool was_full = !HasRoom();
  consumption_.NoteAsks(asks_);
  if (was_full || consumption_.unconsumed_batches() == 0) for_thread_.notify_one();
}

absl::StatusOr<std::optional<RawBatch>> Receiver::Take() {
  std::unique_lock lock(mutex_);
  for_trainer_.wait(lock, [this] { return cancelled_ || end_ || !queue_.empty(); });
  if (cancelled_) return WasCancelled();
  if (queue_.empty()) {
    if (!end_->ok()) return *end_;
    return std::nullopt;
  }
  RawBatch next = std::move(queue_.front());
  queue_.pop_front();
  return next;
}

absl::StatusOr<std::optional<Batch>> Receiver::Next() {
  ++own_asks_;
  NoteAsks();
  SF_ASSIGN_OR_RETURN(std::optional<RawBatch> raw, Take());
  if (!raw) return std::nullopt;
  if (Payload& payload = raw->payload; payload.slots != nullptr) {
    std::byte* const bytes = payload.bytes.get();
    payload.bytes = {bytes, [held = slots_held_, lease = std::move(payload.bytes)](std::byte*) mutable {
                       --*held;
                       lease.reset();
                     }};
    if (++*slots_held_ > payload.most_held) {
      SF_ASSIGN_OR_RETURN(Payload copy, allocate_(raw->header.size_bytes()));
      std::memcpy(copy.bytes.get(), payload.bytes.get(), raw->header.size_bytes());
      payload = std::move(copy);
    }
  }
  return ToBatch(*std::move(raw));
}

void Receiver::Cancel() {
  std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (call_ != nullptr) call_->Cancel();
  for_thread_.notify_all();
  for_trainer_.notify_all();
}

}  // namespace shardfeed
