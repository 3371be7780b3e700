#include "client/cli/processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>
#include <thread>

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

[[noreturn]] void BecomeRank(const std::vector<std::string>& command, const Variables& variables, bool takes_input,
                             pid_t parent) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (!takes_input) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const auto& [name, value] : variables) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  std::vector<const char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(word.c_str());
  words.push_back(nullptr);
  execvp(words[0], const_cast<char* const*>(words.data()));
  const int error = errno;
  std::cerr << "shardfeed: can't run " << Quoted(command[0]) << ": " << ErrnoText(error)
            << "; check the command after --\n";
  _exit(error == ENOENT ? 127 : 126);
}

// Not every kernel lists a process's children.
std::vector<pid_t> Children() {
  std::vector<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator each("/proc", error), end; !error && each != end; each.increment(error)) {
    pid_t id = 0;
    if (!absl::SimpleAtoi(each->path().filename().string(), &id)) continue;
    std::ostringstream text;
    text << std::ifstream(each->path() / "stat").rdbuf();
    const std::string line = text.str();
    char state = 0;
    pid_t parent = 0;
    if (std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent && parent == getpid()) {
      children.push_back(id);
    }
  }
  return children;
}

}  // namespace

absl::StatusOr<RankProcess> StartRank(const std::vector<std::string>& command, const Variables& variables,
                                      bool takes_input) {
  const auto failed = [] {
    return ResourceExhausted("a rank could not start: ", ErrnoText(errno),
                             "; raise the limits on processes and open files");
  };
  RankProcess process;
  Descriptor theirs[2];
  for (const int i : {0, 1}) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return failed();
    (i == 0 ? process.output : process.errors) = Descriptor(ends[0]);
    theirs[i] = Descriptor(ends[1]);
  }
  const pid_t parent = getpid();
  process.id = fork();
  if (process.id < 0) return failed();
  if (process.id == 0) {
    dup2(theirs[0].get(), STDOUT_FILENO);
    dup2(theirs[1].get(), STDERR_FILENO);
    BecomeRank(command, variables, takes_input, parent);
  }
  setpgid(process.id, process.id);  // Or a signal might come before the child has done so.
  return process;
}

// A child's id stays its own until it is waited for here, so no stranger is signalled. Its children come here when it
// dies.
void EndDescendants(std::chrono::milliseconds term, std::chrono::milliseconds kill) {
  constexpr std::chrono::seconds kUnkillable(10);  // As on a dead mount.
  const auto start = std::chrono::steady_clock::now();
  std::set<pid_t> warned;
  while (true) {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    const auto elapsed = std::chrono::steady_clock::now() - start;
    if (ended < 0 || elapsed > kill + kUnkillable) return;
    for (const pid_t child : elapsed < term ? std::vector<pid_t>() : Children()) {
      if (elapsed >= kill || warned.insert(child).second) ::kill(child, elapsed >= kill ? SIGKILL : SIGTERM);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

int ExitCodeOf(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

}  // namespace shardfeed
