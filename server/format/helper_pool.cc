#include "server/format/helper_pool.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/wire.h"
#include "server/format/helper_reads.h"
#include "server/storage/listing.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

// A helper limits its own processor time. This is for one that is blocked, as on a dead mount.
constexpr timeval kLongestSilence{120, 0};
constexpr uint64_t kLargestReply = uint64_t{16} << 30;
constexpr size_t kMostWithRemoteFiles = 16;

// A helper is given no other variables, so it holds no credentials.
std::vector<char*> HelperEnvironment() {
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    for (const char* name : {"HDF5_PLUGIN_PATH=", "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS="}) {
      if (absl::StartsWith(*variable, name)) kept.push_back(*variable);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

}  // namespace

class HelperPool::Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const std::string& program, const HelperKind& kind) {
    const auto failed = [](int error) {
      return ResourceExhausted("a helper process could not start: ", ErrnoText(error),
                               "; raise the daemon's limits on processes and open files");
    };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return failed(errno);
    auto process = std::make_unique<Process>();
    process->library_ = kind.library;
    process->socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &kLongestSilence, sizeof(kLongestSilence));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    // A bare root has no /dev/null. Writing to a folder fails, which does as well.
    const bool has_null = access("/dev/null", W_OK) == 0;
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, has_null ? "/dev/null" : "/",
                                     has_null ? O_WRONLY : O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    std::string name = "shardfeed-server";
    std::string argument = HelperArgument(kind.format);
    char* const arguments[] = {name.data(), argument.data(), nullptr};
    const int error =
        posix_spawn(&process->id_, program.c_str(), &actions, nullptr, arguments, HelperEnvironment().data());
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0) return process;
    process->id_ = 0;
    return failed(error);
  }

  ~Process() { Stop(); }

  bool IsRunning() const { return !IsIn(WSTOPPED | WEXITED); }

  // Whether Ask failed because a signal or a debugger had stopped it, which says nothing of the file.
  bool was_stopped() const { return was_stopped_; }

  absl::StatusOr<std::string> Ask(MessageKind kind, const HelperRequest& request, const OtherFile& own,
                                  const OtherFiles& others, std::atomic<uint64_t>* items) {
    errno = 0;
    if (!SendMessage(socket_.get(), kind, ToWire(request))) return Died();
    const auto find = [&](const std::string& name) -> const OtherFile* {
      if (name == request.file) return &own;
      const auto other = others.by_name.empty() ? others.by_name.end() : others.by_name.find(ResolveFolders(name));
      return other == others.by_name.end() ? nullptr : &other->second;
    };
    std::map<const ByteSource*, HelperReads> reads;
    while (std::optional<HelperMessage> reply = Receive()) {
      if (reply->kind == MessageKind::kDone) return std::move(reply->body);
      if (reply->kind == MessageKind::kFailed) return DataLoss(Printable(reply->body));
      if (reply->kind == MessageKind::kOpen) {
        SF_RETURN_IF_ERROR(Lend(find(reply->body)));
      } else if (reply->kind == MessageKind::kRead || reply->kind == MessageKind::kHint) {
        HelperRead read;
        const OtherFile* file = FromWire(reply->body, read) ? find(read.file) : nullptr;
        if (file == nullptr) break;
        HelperReads& reader = reads[file->source.get()];
        if (reply->kind == MessageKind::kHint) {
          reader.Hint(*file->source, read);
          continue;
        }
        SF_ASSIGN_OR_RETURN(const std::string bytes, reader.Read(*file->source, read));
        SendMessage(socket_.get(), MessageKind::kBytes, bytes);
      } else if (uint64_t found = 0; items != nullptr && FromWire(reply->body, found)) {
        *items += found;
      }
    }
    return Died();
  }

 private:
  bool IsIn(int states) const {
    siginfo_t info{};
    return waitid(P_PID, id_, &info, states | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
  }

  std::optional<HelperMessage> Receive() {
    pollfd reply{socket_.get(), POLLIN};
    for (time_t seconds = 1; poll(&reply, 1, 1000) == 0; ++seconds) {
      was_stopped_ = IsIn(WSTOPPED);
      if (!was_stopped_ && seconds < kLongestSilence.tv_sec) continue;
      errno = EAGAIN;
      return std::nullopt;
    }
    return ReceiveMessage<MessageKind>(socket_.get(), kLargestReply);
  }

  absl::Status Lend(const OtherFile* file) {
    if (file == nullptr) {
      SendMessage(socket_.get(), MessageKind::kOpened, "");
      return absl::OkStatus();
    }
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const Descriptor> descriptor, file->source->Open());
    SendMessage(socket_.get(), MessageKind::kOpened,
                ToWire(OpenedFile{file->holds_elements, descriptor == nullptr, file->source->size()}),
                descriptor == nullptr ? -1 : descriptor->get());
    return absl::OkStatus();
  }

  // Returns the status from waitpid.
  int Stop() {
    int status = 0;
    if (id_ == 0) return status;
    kill(id_, SIGKILL);
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
    id_ = 0;
    return status;
  }

  absl::Status Died() {
    if (was_stopped_) return DataLoss("the helpers that read it keep being stopped; find what sends them SIGSTOP");
    if (errno == EAGAIN) {
      return DataLoss("reading it stalled for ", kLongestSilence.tv_sec, " s; check its disk or mount");
    }
    const int status = Stop();
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal == SIGKILL) return DataLoss("the helper that was reading it was killed; check for a lack of memory");
    return DataLoss("the file is damaged: ", library_, signal == SIGPROF ? " hangs" : " crashes or runs out of memory",
                    " on it; restore it from a good copy");
  }

  pid_t id_ = 0;
  Descriptor socket_;
  absl::string_view library_;
  bool was_stopped_ = false;
};

HelperPool::HelperPool(std::string program, size_t most_helpers)
    : program_(std::move(program)), most_helpers_(most_helpers) {}

HelperPool::~HelperPool() = default;

std::string HelperArgument(absl::string_view format) { return absl::StrCat("--", format, "-helper"); }

std::string HelperPath(const std::string& name) { return IsUrl(name) ? "/" + name : name; }

absl::StatusOr<std::unique_ptr<HelperPool::Process>> HelperPool::TakeOrStart(const HelperKind& helper) {
  std::unique_lock lock(mutex_);
  while (auto idle = idle_.extract(helper.format)) {
    if (idle.mapped()->IsRunning()) return std::move(idle.mapped());
  }
  ++started_;
  lock.unlock();
  return Process::Start(program_, helper);
}

absl::StatusOr<std::string> HelperPool::Ask(const HelperKind& helper, MessageKind kind, HelperRequest request,
                                            const std::shared_ptr<const ByteSource>& source, const OtherFiles& others,
                                            std::atomic<uint64_t>* items) {
  constexpr int kAttempts = 3;
  request.file = HelperPath(source->name());
  request.version = source->version();
  const bool is_remote = IsUrl(source->name());
  size_t& busy = is_remote ? busy_with_remote_ : busy_with_local_;
  std::unique_lock lock(mutex_);
  freed_.wait(lock, [&] { return busy < (is_remote ? std::max(most_helpers_, kMostWithRemoteFiles) : most_helpers_); });
  ++busy;
  lock.unlock();
  absl::StatusOr<std::unique_ptr<Process>> process;
  absl::StatusOr<std::string> reply;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    process = TakeOrStart(helper);
    reply = process.ok() ? (*process)->Ask(kind, request, {source}, others, items) : process.status();
    if (!process.ok() || !(*process)->was_stopped()) break;
  }
  lock.lock();
  // After a failure, the library's state is not to be trusted.
  if (reply.ok()) idle_.emplace_hint(idle_.begin(), helper.format, *std::move(process));
  --busy;
  freed_.notify_all();
  return reply;
}

void HelperPool::StopIdle() {
  decltype(idle_) stopping;
  std::lock_guard lock(mutex_);
  stopping.swap(idle_);
}

uint64_t HelperPool::started() const {
  std::lock_guard lock(mutex_);
  return started_;
}

}  // namespace shardfeed::server
