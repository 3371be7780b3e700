#include "server/app/reload_requests.h"

#include <cerrno>
#include <csignal>
#include <iostream>
#include <utility>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

std::shared_future<absl::Status> ReloadRequests::Ask() {
  std::lock_guard lock(mutex_);
  if (!asked_) asked_ = Round{};
  return asked_->outcome;
}

bool ReloadRequests::Begin(int signal) {
  std::unique_lock lock(mutex_);
  const bool was_asked = asked_ && !begun_;
  if (was_asked) begun_.swap(asked_);
  lock.unlock();
  if (!was_asked && signal != SIGHUP && signal != ReloadSignal()) return false;
  owes_line_ = is_private_;
  if (is_private_) std::cout << "reload began" << std::endl;
  return true;
}

void ReloadRequests::Answer(const absl::Status& outcome) {
  if (std::exchange(owes_line_, false)) {
    std::cout << absl::StrCat("reload ended with code ", outcome.raw_code(), ": ", Printable(outcome.message()), "\n")
              << std::flush;
  }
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
