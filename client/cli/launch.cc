// A launch is two processes, so that whichever is killed the other ends the ranks and all that they have started. The
// front is the one that the user sees, and forwards signals. The keeper is its child, and the ranks' parent.
#include "client/cli/launch.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "client/cli/processes.h"
#include "client/cli/rank_output.h"
#include "client/launch/culprit_report.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// From the first failure until TERM. The others use it to learn the cause and pass it on to other nodes, and the rank
// at fault, which may not have been the first to exit, to end by itself. One that a group has blamed gets longer.
constexpr std::chrono::seconds kSettling(1);
constexpr std::chrono::seconds kPatienceWithCulprit(3);

// Those that were ignored from the start, as under nohup, stay so. A shell ignores SIGINT for any background job.
sigset_t AwaitedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number == SIGINT && action.sa_handler == SIG_IGN) signal(SIGINT, SIG_DFL);
    if (number == SIGINT || action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  for (const int number : {SIGCHLD, SIGCONT, SIGPIPE}) sigaddset(&signals, number);
  return signals;
}

std::string FateOf(int status) {
  if (!WIFSIGNALED(status)) return absl::StrCat("exited with code ", WEXITSTATUS(status));
  return absl::StrCat("was killed by signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")");
}

class Keeper {
 public:
  Keeper(const LaunchOptions& options, const sigset_t& signals, pid_t front)
      : options_(options),
        signals_(signals),
        front_(front),
        first_rank_(options.node_rank.value_or(0) * options.ranks) {}

  absl::StatusOr<int> Run(std::vector<Variables> variables) {
    for (Variables& each : variables) {
      each[kLauncherVariable] = culprits_.name();
      const uint64_t rank = first_rank_ + ranks_.size();
      SF_ASSIGN_OR_RETURN(RankProcess process, StartRank(options_.command, each, ranks_.empty()));
      ranks_.push_back({process.id});
      const bool is_shown = !options_.shows_only_rank_0 || rank == 0;
      const std::string prefix = options_.shows_only_rank_0 ? "" : absl::StrCat("[rank ", rank, "] ");
      output_.Add(rank, std::move(process.output), is_shown ? STDOUT_FILENO : -1, prefix);
      output_.Add(rank, std::move(process.errors), is_shown ? STDERR_FILENO : -1, prefix);
    }
    output_.Start();
    Supervise();
    // What they leave gets a moment to end by itself, as a daemon of shardfeed.serve() does.
    EndDescendants(milliseconds(500),
                   milliseconds(500) + std::min<milliseconds>(options_.grace, std::chrono::seconds(2)));
    output_.Finish([this] { return Epilogue(); });
    const int code = failed_ ? ExitCodeOf(*ranks_[HasFailedByItself(AtFault()) ? AtFault() : *failed_].status)
                     : stop_signal_ == 0 ? 0
                                         : 128 + stop_signal_;
    while (!output_.HasFinished()) {
      AwaitSignal(milliseconds(5));
      if (stop_signal_ != 0 && Clock::now() >= *kill_at_ + kSettling) _exit(code);
    }
    return code;
  }

 private:
  struct Rank {
    pid_t id;
    std::optional<int> status;
    bool was_stopped = false;
  };

  void Supervise() {
    while (std::any_of(ranks_.begin(), ranks_.end(), [](const Rank& rank) { return !rank.status; })) {
      AwaitSignal(milliseconds(100));
      Reap();
      if (const std::optional<uint64_t> rank = culprits_.RecentCulprit(); !kill_at_ && (rank || !failed_)) {
        culprit_ = rank && *rank - first_rank_ < ranks_.size() ? std::optional(*rank - first_rank_) : std::nullopt;
      }
      const bool awaits_culprit = culprit_ && !ranks_[*culprit_].status;
      if (failed_ && !kill_at_ && Clock::now() >= failed_at_ + (awaits_culprit ? kPatienceWithCulprit : kSettling)) {
        SignalAll(SIGTERM);
        kill_at_ = Clock::now() + options_.grace;
      }
      if (kill_at_ && Clock::now() >= *kill_at_) SignalAll(SIGKILL);
    }
  }

  void AwaitSignal(milliseconds patience) {
    const timespec timeout{0, std::chrono::nanoseconds(patience).count()};
    const int signal = sigtimedwait(&signals_, nullptr, &timeout);
    if (getppid() != front_) {
      SignalAll(SIGKILL);
      EndDescendants({}, {});
      _exit(1);
    }
    if (signal > 0 && signal != SIGCHLD && signal != SIGPIPE) Forward(signal);
  }

  // A second Ctrl-C ends the wait. The ranks have no terminal, so they would ignore SIGTSTP.
  void Forward(int signal) {
    SignalAll(signal == SIGTSTP ? SIGSTOP : signal);
    if (signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGTSTP || signal == SIGCONT) return;
    kill_at_ = kill_at_ && signal == SIGINT ? Clock::now() : kill_at_.value_or(Clock::now() + options_.grace);
    if (stop_signal_ == 0) stop_signal_ = signal;
  }

  void Reap() {
    int status = 0;
    for (pid_t id = 0; (id = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank =
          std::find_if(ranks_.begin(), ranks_.end(), [id](const Rank& each) { return each.id == id && !each.status; });
      if (rank == ranks_.end()) continue;
      rank->status = status;
      rank->was_stopped = kill_at_.has_value();
      if (status == 0 || failed_ || stop_signal_ != 0) continue;
      failed_ = rank - ranks_.begin();
      failed_at_ = Clock::now();
    }
  }

  void SignalAll(int signal) const {
    for (const Rank& rank : ranks_) {
      if (rank.status) continue;
      if (kill(-rank.id, signal) != 0) kill(rank.id, signal);  // It may have left its group.
      if (signal != SIGSTOP) kill(-rank.id, SIGCONT);
    }
  }

  bool HasFailedByItself(size_t local) const { return *ranks_[local].status != 0 && !ranks_[local].was_stopped; }

  size_t AtFault() const { return culprit_.value_or(*failed_); }

  std::string Account(size_t local) const {
    const std::string lines = output_.LastLines(first_rank_ + local);
    const std::string fate = ranks_[local].was_stopped ? "had to be stopped" : FateOf(*ranks_[local].status);
    return absl::StrCat("shardfeed: rank ", first_rank_ + local,
                        HasFailedByItself(local) ? " " : " was blamed by its group, and ", fate,
                        lines.empty() ? ", and printed nothing\n" : "; its last lines:\n", lines);
  }

  // With no group to say who is at fault, it may be any rank that failed by itself.
  std::string Epilogue() const {
    constexpr int kMostOthers = 3;
    if (!failed_) return "";
    std::string text;
    for (size_t local = 0, shown = 0; local < ranks_.size() && shown < kMostOthers && !culprit_; ++local) {
      if (local == AtFault() || !HasFailedByItself(local)) continue;
      text += Account(local);
      ++shown;
    }
    return text + Account(AtFault());
  }

  const LaunchOptions& options_;
  const sigset_t signals_;
  const pid_t front_;
  const uint64_t first_rank_;
  CulpritListener culprits_;
  RankOutput output_;
  std::vector<Rank> ranks_;
  std::optional<size_t> culprit_;  // Among this node's ranks, as is the next.
  std::optional<size_t> failed_;   // The first to do so.
  Clock::time_point failed_at_;
  std::optional<Clock::time_point> kill_at_;
  int stop_signal_ = 0;
};

int RunFront(pid_t keeper, const sigset_t& signals) {
  int status = 0;
  for (pid_t ended = 0; ended != keeper;) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD && signal != SIGPIPE) kill(keeper, signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0 && ended != keeper) continue;
  }
  if (WIFSIGNALED(status)) EndDescendants({}, {});
  return ExitCodeOf(status);
}

}  // namespace

absl::StatusOr<int> LaunchRanks(const LaunchOptions& options) {
  SF_ASSIGN_OR_RETURN(std::vector<Variables> variables, RankVariables(options));
  signal(SIGCHLD, SIG_DFL);
  const sigset_t signals = AwaitedSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t front = getpid();
  const pid_t keeper = fork();
  if (keeper < 0) {
    return ResourceExhausted("the launcher can't fork: ", ErrnoText(errno), "; raise the limit on processes");
  }
  if (keeper > 0) return RunFront(keeper, signals);
  setsid();  // So that a terminal's signals come only through the front, and killing its group spares this process.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  absl::StatusOr<int> code = Keeper(options, signals, front).Run(std::move(variables));
  if (!code.ok()) EndDescendants({}, {});
  return code;
}

}  // namespace shardfeed
