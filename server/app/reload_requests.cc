#include "server/app/reload_requests.h"

#include <cerrno>
#include <csignal>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

std::shared_future<absl::Status> ReloadRequests::Ask() {
  std::lock_guard lock(mutex_);
  if (!asked_) asked_ = Round{};
  return asked_->outcome;
}

bool ReloadRequests::Begin() {
  std::lock_guard lock(mutex_);
  if (begun_ || !asked_) return false;
  begun_.swap(asked_);
  return true;
}

void ReloadRequests::Answer(const absl::Status& outcome) {
  std::lock_guard lock(mutex_);
  if (begun_) begun_->promise.set_value(outcome);
  begun_.reset();
}

int ReloadSignal() { return SIGRTMIN; }

void AnswerReloadSignal(pid_t sender, bool is_taken) {
  sigqueue(sender, ReloadSignal(), {.sival_int = is_taken ? 1 : 0});
}

absl::Status ReloadBySignal(pid_t daemon) {
  sigset_t answers;
  sigemptyset(&answers);
  sigaddset(&answers, ReloadSignal());
  pthread_sigmask(SIG_BLOCK, &answers, nullptr);
  if (sigqueue(daemon, ReloadSignal(), {}) != 0) {
    return FailedPrecondition("process ", daemon, " can't be told: ", ErrnoText(errno), "; check that the daemon runs");
  }
  siginfo_t answer{};
  const timespec patience{80, 0};
  if (sigtimedwait(&answers, &answer, &patience) < 0) {
    return absl::DeadlineExceededError("the daemon has not answered; see its log");
  }
  if (answer.si_value.sival_int == 1) return absl::OkStatus();
  return FailedPrecondition("the reload is refused, and the old configuration stays; see `systemctl status shardfeed`");
}

}  // namespace shardfeed::server
