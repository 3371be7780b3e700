#include "tests/client/support/process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <stdexcept>

namespace shardfeed {
namespace {

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool Steers(std::string_view variable) {
  for (const char* start : {"SHARDFEED_", "RANK=", "WORLD_SIZE=", "LOCAL_", "MASTER_", "TORCHELASTIC_", "SLURM_",
                            "OMPI_", "PMI_", "JOB_COMPLETION_INDEX="}) {
    if (variable.starts_with(start)) return true;
  }
  return false;
}

}  // namespace

Process::Process(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables) {
  std::vector<std::string> environment;
  for (const auto& [name, value] : variables) environment.emplace_back(name).append("=").append(value);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!Steers(*variable)) environment.emplace_back(*variable);
  }
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw std::runtime_error("socketpair");
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  const timeval patience{90, 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), stream);
  }
  const int error =
      posix_spawn(&id_, command[0].c_str(), &actions, nullptr, Pointers(command).data(), Pointers(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("can't start " + command[0]);
}

Process::~Process() {
  Signal(SIGKILL);
  if (id_ != 0) waitpid(id_, nullptr, 0);
}

std::string Process::ReadLine() {
  std::string line;
  for (char byte = 0; !has_stalled_;) {
    const ssize_t size = read(socket_.get(), &byte, 1);
    has_stalled_ = size < 0 && errno == EAGAIN;
    if (size <= 0 || (byte == '\n' && !line.empty())) break;
    if (byte != '\n') line += byte;
  }
  return line;
}

bool Process::HasOutput() const {
  char byte = 0;
  return recv(socket_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
}

void Process::WriteLine() { send(socket_.get(), "\n", 1, MSG_NOSIGNAL); }

void Process::Signal(int signal) const {
  if (id_ != 0) kill(id_, signal);
}

std::string Process::Finish() {
  std::string output;
  for (std::string line; !(line = ReadLine()).empty();) output += line + "\n";
  if (has_stalled_) return output + "stalled";
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return status == 0 ? output
                     : output + "exit " + std::to_string(WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
}

}  // namespace shardfeed
