#include "server/format/array/helper_pool.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/wire.h"
#include "server/format/array/helper_reads.h"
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

// Whether an error still needs the name of what was being read.
bool IsUnnamed(const absl::Status& status) { return absl::IsDataLoss(status); }

}  // namespace

class HelperPool::Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const std::string& program) {
    const auto failed = [](int error) {
      return ResourceExhausted("a helper process could not start: ", ErrnoText(error),
                               "; raise the daemon's limits on processes and open files");
    };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return failed(errno);
    auto process = std::make_unique<Process>();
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
    std::string argument(kHelperArgument);
    char* const arguments[] = {name.data(), argument.data(), nullptr};
    const int error =
        posix_spawn(&process->id_, program.c_str(), &actions, nullptr, arguments, HelperEnvironment().data());
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0) return process;
    process->id_ = 0;
    return failed(error);
  }

  ~Process() { Stop(); }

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
    while (std::optional<HelperMessage> reply = ReceiveMessage<MessageKind>(socket_.get(), kLargestReply)) {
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
    if (errno == EAGAIN) {
      return DataLoss("reading it stalled for ", kLongestSilence.tv_sec, " s; check its disk or mount");
    }
    const int status = Stop();
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal == SIGKILL) return DataLoss("the helper that was reading it was killed; check for a lack of memory");
    return DataLoss("the file is damaged: libhdf5 ", signal == SIGPROF ? "hangs" : "crashes or runs out of memory",
                    " on it; restore it from a good copy");
  }

  pid_t id_ = 0;
  Descriptor socket_;
};

HelperPool::HelperPool(std::string program, size_t most_helpers)
    : program_(std::move(program)), most_helpers_(most_helpers) {}

HelperPool::~HelperPool() = default;

absl::StatusOr<FileIndex> HelperPool::Index(const std::shared_ptr<const ByteSource>& source,
                                            std::atomic<uint64_t>* items) {
  absl::StatusOr<std::string> reply = Ask(MessageKind::kIndex, {.work_bytes = source->size()}, source, {}, items);
  SF_RETURN_IF_ERROR(source->CheckUnchanged(std::chrono::steady_clock::now()));
  absl::StatusOr<FileIndex> index = reply.ok() ? DecodeIndex(*reply) : reply.status();
  if (index.ok() && index->chunks.size() != index->chunk_count) index = DecodeIndex("");
  if (IsUnnamed(index.status())) return About(Printable(source->name()), index.status());
  return index;
}

absl::StatusOr<std::string> HelperPool::ReadElements(const ArrayRef& ref, const std::vector<Runs>& selection,
                                                     uint64_t size) {
  SF_ASSIGN_OR_RETURN(std::string elements,
                      Read(ref, MessageKind::kReadElements, {.work_bytes = size, .selection = selection}));
  if (elements.size() == size) return elements;
  return DataLoss(Describe(ref), ": libhdf5 read the wrong number of bytes; restore the file from a good copy");
}

absl::StatusOr<std::vector<std::string>> HelperPool::ReadHeapValues(const ArrayRef& ref, const Member& member,
                                                                    const std::vector<uint64_t>& places) {
  const HelperRequest request{
      .work_bytes = ref.file->source->size(), .places = places, .unit_size = DTypeSize(member.dtype)};
  SF_ASSIGN_OR_RETURN(const std::string reply, Read(ref, MessageKind::kReadHeapValues, request));
  std::vector<std::string> values;
  if (FromWire(reply, values) && values.size() == places.size()) return values;
  return DataLoss(Describe(ref), ": libhdf5 read the wrong number of values; restore the file from a good copy");
}

absl::StatusOr<std::string> HelperPool::Read(const ArrayRef& ref, MessageKind kind, HelperRequest request) {
  const Encoding& encoding = ref.encoding();
  request.object = ref.array->address;
  request.work_bytes =
      SaturatingAdd(request.work_bytes, SaturatingProduct(encoding.chunk_shape, encoding.element_size));
  const OtherFiles none;
  const OtherFiles& others = ref.others == nullptr ? none : *ref.others;
  absl::StatusOr<std::string> reply = Ask(kind, std::move(request), ref.file->source, others);

  // The helper reads unchecked, and may have kept the files open since an earlier request. Looking at thousands of
  // sources after every read would cost more than the read, so those may have been checked a moment ago.
  constexpr size_t kFewSources = 64;
  const auto now = std::chrono::steady_clock::now();
  SF_RETURN_IF_ERROR(ref.file->source->CheckUnchanged(now));
  const auto since = others.by_name.size() <= kFewSources ? now : now - std::chrono::seconds(1);
  for (const auto& [name, other] : others.by_name) SF_RETURN_IF_ERROR(other.source->CheckUnchanged(since));
  if (IsUnnamed(reply.status())) return About(Describe(ref), reply.status());
  return reply;
}

absl::StatusOr<std::string> HelperPool::Ask(MessageKind kind, HelperRequest request,
                                            const std::shared_ptr<const ByteSource>& source, const OtherFiles& others,
                                            std::atomic<uint64_t>* items) {
  request.file = HelperPath(source->name());
  const bool is_remote = IsUrl(source->name());
  size_t& busy = is_remote ? busy_with_remote_ : busy_with_local_;
  request.version = source->version();
  absl::StatusOr<std::unique_ptr<Process>> process = nullptr;
  {
    std::unique_lock lock(mutex_);
    freed_.wait(lock,
                [&] { return busy < (is_remote ? std::max(most_helpers_, kMostWithRemoteFiles) : most_helpers_); });
    ++busy;
    if (idle_.empty()) {
      ++started_;
    } else {
      process = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (*process == nullptr) process = Process::Start(program_);
  absl::StatusOr<std::string> reply =
      process.ok() ? (*process)->Ask(kind, request, {source}, others, items) : process.status();
  std::lock_guard lock(mutex_);
  if (reply.ok()) idle_.push_back(*std::move(process));  // After a failure, libhdf5's state is not to be trusted.
  --busy;
  freed_.notify_all();
  return reply;
}

void HelperPool::StopIdle() {
  std::vector<std::unique_ptr<Process>> stopping;
  std::lock_guard lock(mutex_);
  stopping.swap(idle_);
}

uint64_t HelperPool::started() const {
  std::lock_guard lock(mutex_);
  return started_;
}

std::string HelperPool::PlugInVersion() {
  const char* path = std::getenv("HDF5_PLUGIN_PATH");
  std::string version;
  for (const absl::string_view folder : absl::StrSplit(path == nullptr ? SHARDFEED_HDF5_PLUGIN_FOLDER : path, ':')) {
    struct stat info {};
    stat(std::string(folder).c_str(), &info);
    absl::StrAppend(&version, folder, " ", info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec, " ");
  }
  return version + SHARDFEED_HDF5_VERSION;
}

}  // namespace shardfeed::server
