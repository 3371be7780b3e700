#include "client/collective/heartbeat.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace shardfeed {
namespace {

using State = HeartbeatMessage::State;

constexpr std::chrono::milliseconds kLongestInterval(250);

// For rank 0's verdict, before a rank goes by what it has seen itself.
constexpr std::chrono::seconds kPatience(3);

// FNV-1a.
uint64_t Extend(uint64_t hash, absl::string_view bytes) {
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

bool IsReport(State state) { return state == State::kFailed || state == State::kTimedOut; }

}  // namespace

Heartbeat::Heartbeat(uint64_t rank, uint64_t world_size, std::chrono::milliseconds timeout)
    : rank_(rank),
      timeout_(timeout),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      peers_(rank == 0 ? world_size : 2),
      sightings_(peers_.size()) {
  for (size_t place = 1; place < sightings_.size(); ++place) sightings_[place].rank = rank == 0 ? place : rank;
  own_ = {{.rank = rank, .begun = 1}, "joining"};
}

Heartbeat::~Heartbeat() {
  if (!thread_.joinable()) return;
  {
    std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  Wake();
  thread_.join();
}

absl::StatusOr<std::string> Heartbeat::Offer(const std::string& host) {
  if (rank_ != 0) return "";
  SF_ASSIGN_OR_RETURN(Listener listener, ListenOn(host));
  listener_ = std::move(listener.socket);
  std::random_device random;
  return absl::StrCat(GrpcTarget(listener.address), " ", uint64_t{random()} << 32 | random());
}

absl::Status Heartbeat::Start(const std::string& leader, Hooks hooks) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(leader, ' ');
  const absl::StatusOr<Address> address = ParseAddress(parts.first);
  if (!address.ok() || !absl::SimpleAtoi(parts.second, &token_)) {
    return FailedPrecondition("rank 0's address can't be read; run one version of shardfeed on all ranks");
  }
  if (!wake_.valid()) return ResourceExhausted("there are too many open files; raise ulimit -n");
  if (rank_ != 0) {
    absl::StatusOr<Descriptor> socket = ConnectTo(*address, timeout_);
    if (!socket.ok()) {
      return absl::UnavailableError(absl::StrCat("rank 0 can't be reached at ", parts.first, " (",
                                                 socket.status().message(),
                                                 "); see its output, and check SHARDFEED_HOST and any firewall"));
    }
    TuneForPulses(socket->get());
    peers_[0].socket = *std::move(socket);
  }
  own_.numbers.token = token_;
  // Or rank 0 could not tell whose connection has closed, should this rank die before its thread runs.
  if (rank_ != 0) SendHeartbeat(peers_[0].socket.get(), own_);
  hooks_ = std::move(hooks);
  for (Peer& peer : peers_) peer.heard = Clock::now();
  thread_ = std::thread(&Heartbeat::Run, this);
  return absl::OkStatus();
}

uint64_t Heartbeat::Begin(std::string call, absl::string_view detail) {
  std::lock_guard lock(mutex_);
  HeartbeatMessage::Numbers& numbers = own_.numbers;
  if (numbers.state != State::kRunning) return numbers.history;
  ++numbers.begun;
  numbers.history = Extend(Extend(numbers.history, call), detail);
  own_.text = std::move(call);
  if (rank_ == 0) log_.Add(own_);
  return numbers.history;
}

void Heartbeat::Finish() {
  std::lock_guard lock(mutex_);
  own_.numbers.finished = own_.numbers.begun;
}

absl::Status Heartbeat::failure() const {
  std::lock_guard lock(mutex_);
  return failure_;
}

absl::Status Heartbeat::Fail(absl::string_view message) { return Report(State::kFailed, message); }

absl::Status Heartbeat::TimeOut() { return Report(State::kTimedOut, std::nullopt); }

absl::Status Heartbeat::FailUnlessExplained(absl::string_view message) {
  Wake();
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, kPatience, [this] { return !failure_.ok(); })) return failure_;
  lock.unlock();
  return Fail(message);
}

void Heartbeat::SetReport(State state, std::optional<absl::string_view> text) {
  std::lock_guard lock(mutex_);
  if (IsReport(own_.numbers.state)) return;
  own_.numbers.state = state;
  if (text) own_.text = std::string(*text);
}

// The thread reaches a verdict within kPatience.
absl::Status Heartbeat::Report(State state, std::optional<absl::string_view> text) {
  SetReport(state, text);
  Wake();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !failure_.ok(); });
  return failure_;
}

void Heartbeat::Leave(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (own_.numbers.state == State::kRunning) own_.numbers.state = State::kLeaving;
  Wake();
  changed_.wait_until(lock, deadline, [this] {
    return !failure_.ok() || (has_said_goodbye_ && finished_by_all_ >= own_.numbers.begun);
  });
}

void Heartbeat::Wake() const { eventfd_write(wake_.get(), 1); }

void Heartbeat::Run() {
  const Clock::duration interval = std::min<Clock::duration>(kLongestInterval, timeout_ / 8);
  while (true) {
    Beat();
    const Clock::time_point next = Clock::now() + interval;
    while (Clock::now() < next && !Listen(next)) continue;
    // If this process was held up itself, as when a whole job is suspended, the others' silence says nothing.
    if (const Clock::duration late = Clock::now() - next; late > interval) {
      for (Peer& peer : peers_) peer.heard = std::min(Clock::now(), peer.heard + late);
    }
    std::lock_guard lock(mutex_);
    if (is_stopping_) return;
  }
}

// Returns whether there is news that should not wait for the next beat.
bool Heartbeat::Listen(Clock::time_point until) {
  std::vector<pollfd> watched = {{wake_.get(), POLLIN}, {listener_.get(), POLLIN}};
  for (const std::vector<Peer>* list : {&peers_, &strangers_}) {
    for (const Peer& peer : *list) watched.push_back({peer.socket.get(), POLLIN});
  }
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
  if (poll(watched.data(), watched.size(), static_cast<int>(std::max<int64_t>(0, wait.count()))) <= 0) return false;
  eventfd_t wakes = 0;
  bool has_news = eventfd_read(wake_.get(), &wakes) == 0;
  const pollfd* ready = &watched[2];
  for (size_t place = 0; place < peers_.size(); ++place) {
    if ((ready++)->revents != 0) has_news |= Hear(place);
  }
  for (Peer& stranger : strangers_) {
    if ((ready++)->revents == 0) continue;
    Greet(std::move(stranger.socket));
    has_news = true;
  }
  std::erase_if(strangers_,
                [this](const Peer& each) { return !each.socket.valid() || Clock::now() - each.heard > timeout_; });
  while (watched[1].revents != 0) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid()) break;
    TuneForPulses(socket.get());
    strangers_.push_back({std::move(socket), Clock::now()});
  }
  return has_news;
}

bool Heartbeat::Hear(size_t place) {
  Sighting& sighting = sightings_[place];
  std::optional<HeartbeatMessage> message = ReceiveHeartbeat(peers_[place].socket.get(), token_);
  if (!message) {
    peers_[place].socket = Descriptor();
    sighting.has_hung_up = true;
    return true;
  }
  peers_[place].heard = Clock::now();
  const HeartbeatMessage::Numbers& numbers = message->numbers;
  if (numbers.code != 0 && !verdict_) {
    verdict_ = {numbers.rank, absl::Status(static_cast<absl::StatusCode>(numbers.code), message->text)};
  }
  // A rank that is leaving waits to hear that all have finished.
  const bool is_news = numbers.state != sighting.message.numbers.state ||
                       numbers.code != sighting.message.numbers.code ||
                       (has_said_goodbye_ && numbers.finished != sighting.message.numbers.finished);
  sighting.message = *std::move(message);
  return is_news;
}

void Heartbeat::Greet(Descriptor socket) {
  std::optional<HeartbeatMessage> message = ReceiveHeartbeat(socket.get(), token_);
  const uint64_t rank = message ? message->numbers.rank : 0;
  if (rank == 0 || rank >= peers_.size() || peers_[rank].socket.valid()) return;
  peers_[rank] = {std::move(socket), Clock::now()};
  sightings_[rank].message = *std::move(message);
}

void Heartbeat::NoteTrouble(Clock::time_point now) {
  const absl::Status trouble = hooks_.trouble();
  if (trouble.ok()) return;
  if (absl::IsDeadlineExceeded(trouble)) return SetReport(State::kTimedOut, std::nullopt);
  if (!troubled_since_) troubled_since_ = now;
  if (!absl::IsUnavailable(trouble) || now - *troubled_since_ >= kPatience) {
    SetReport(State::kFailed, trouble.message());
  }
}

void Heartbeat::Beat() {
  const Clock::time_point now = Clock::now();
  NoteTrouble(now);
  const size_t own_place = rank_ == 0 ? 0 : 1;
  peers_[own_place].heard = now;
  std::unique_lock lock(mutex_);
  HeartbeatMessage message = sightings_[own_place].message = own_;
  if (rank_ == 0 && !verdict_) verdict_ = log_.Check(sightings_);
  lock.unlock();
  for (size_t place = 0; place < peers_.size(); ++place) sightings_[place].silence = now - peers_[place].heard;

  if (!reported_at_ && IsReport(message.numbers.state)) reported_at_ = now;
  const Sighting& leader = sightings_[0];
  // Another rank leaves the judging to rank 0 for as long as that answers.
  const bool judges = rank_ == 0 || leader.has_hung_up || leader.silence >= timeout_ ||
                      (reported_at_ && now - *reported_at_ >= kPatience);
  if (!verdict_ && judges) verdict_ = DetectFailure(sightings_, timeout_);

  uint64_t finished = leader.message.numbers.finished;
  if (rank_ == 0) {
    for (const Sighting& each : sightings_) finished = std::min(finished, each.message.numbers.finished);
    message.numbers.finished = finished;
  }
  // Rank 0 is told too, so that if it was frozen it does not blame the others for having gone.
  if (verdict_) {
    message.numbers.rank = verdict_->culprit;
    message.numbers.code = verdict_->status.raw_code();
    message.text = std::string(verdict_->status.message());
  }
  // If a message can't be sent, reading will tell why.
  for (const Peer& peer : peers_) {
    if (peer.socket.valid()) SendHeartbeat(peer.socket.get(), message);
  }

  // Only this thread writes failure_.
  const bool is_new_verdict = verdict_ && failure_.ok();
  if (is_new_verdict) hooks_.blame(verdict_->culprit);
  lock.lock();
  finished_by_all_ = finished;
  has_said_goodbye_ = message.numbers.state == State::kLeaving;
  if (is_new_verdict) failure_ = verdict_->status;
  lock.unlock();
  changed_.notify_all();
  if (is_new_verdict) hooks_.abort();
}

}  // namespace shardfeed
