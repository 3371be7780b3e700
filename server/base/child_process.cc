#include "server/base/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(const std::string& program,
                                                                  std::vector<std::string> arguments,
                                                                  std::initializer_list<absl::string_view> variables) {
  const auto failed = [](int error) {
    return ResourceExhausted("a helper process could not start: ", ErrnoText(error),
                             "; raise the daemon's limits on processes and open files");
  };
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return failed(errno);
  auto process = std::make_unique<ChildProcess>();
  process->socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  const timeval patience{kLongestSilence.count(), 0};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    for (const absl::string_view name : variables) {
      if (absl::StartsWith(*variable, absl::StrCat(name, "="))) kept.push_back(*variable);
    }
  }
  kept.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  // A bare root has no /dev/null. Writing to a folder fails, which does as well.
  const bool has_null = access("/dev/null", W_OK) == 0;
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, has_null ? "/dev/null" : "/",
                                   has_null ? O_WRONLY : O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int error = posix_spawnp(&process->id_, program.c_str(), &actions, nullptr, words.data(), kept.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return process;
  process->id_ = 0;
  if (error != ENOENT && error != EACCES) return failed(error);
  return NotFound(Printable(program), " can't be run: ", ErrnoText(error), "; install it");
}

bool ChildProcess::IsIn(int states) const {
  siginfo_t info{};
  return waitid(P_PID, id_, &info, states | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

bool ChildProcess::IsRunning() const { return !IsIn(WSTOPPED | WEXITED); }
bool ChildProcess::IsStopped() const { return IsIn(WSTOPPED); }

bool ChildProcess::WaitForAnswer(std::chrono::seconds patience) const {
  pollfd answer{socket_.get(), POLLIN};
  for (int64_t seconds = 1; poll(&answer, 1, 1000) == 0; ++seconds) {
    if (IsStopped() || seconds >= patience.count()) return false;
  }
  return true;
}

int ChildProcess::Kill() {
  if (id_ == 0) return 0;
  int status = 0;
  kill(id_, SIGKILL);
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
  id_ = 0;
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace shardfeed::server
