#include "server/format/helper_pool.h"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/child_process.h"
#include "server/base/wire.h"
#include "server/format/helper_reads.h"
#include "server/storage/listing.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestReply = uint64_t{16} << 30;
constexpr size_t kMostWithRemoteFiles = 16;

}  // namespace

class HelperPool::Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const std::string& program, const HelperKind& kind) {
    auto process = std::make_unique<Process>();
    process->library_ = kind.library;
    SF_ASSIGN_OR_RETURN(process->child_,
                        ChildProcess::Start(program, {"shardfeed-server", HelperArgument(kind.format)},
                                            {"HDF5_PLUGIN_PATH", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS"}));
    return process;
  }

  bool IsRunning() const { return child_->IsRunning(); }

  // Whether Ask failed because a signal or a debugger had stopped it, which says nothing of the file.
  bool was_stopped() const { return was_stopped_; }

  absl::StatusOr<std::string> Ask(MessageKind kind, const HelperRequest& request, const OtherFile& own,
                                  const OtherFiles& others, std::atomic<uint64_t>* items) {
    errno = 0;
    if (!SendMessage(child_->socket(), kind, ToWire(request))) return Died();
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
        SendMessage(child_->socket(), MessageKind::kBytes, bytes);
      } else if (uint64_t found = 0; items != nullptr && FromWire(reply->body, found)) {
        *items += found;
      }
    }
    return Died();
  }

 private:
  std::optional<HelperMessage> Receive() {
    if (child_->WaitForAnswer(ChildProcess::kLongestSilence)) {
      return ReceiveMessage<MessageKind>(child_->socket(), kLargestReply);
    }
    was_stopped_ = child_->IsStopped();
    errno = EAGAIN;
    return std::nullopt;
  }

  absl::Status Lend(const OtherFile* file) {
    if (file == nullptr) {
      SendMessage(child_->socket(), MessageKind::kOpened, "");
      return absl::OkStatus();
    }
    SF_ASSIGN_OR_RETURN(const std::shared_ptr<const Descriptor> descriptor, file->source->Open());
    SendMessage(child_->socket(), MessageKind::kOpened,
                ToWire(OpenedFile{file->holds_elements, descriptor == nullptr, file->source->size()}),
                descriptor == nullptr ? -1 : descriptor->get());
    return absl::OkStatus();
  }

  absl::Status Died() {
    if (was_stopped_) return DataLoss("the helpers that read it keep being stopped; find what sends them SIGSTOP");
    if (errno == EAGAIN) {
      return DataLoss("reading it stalled for ", ChildProcess::kLongestSilence.count(), " s; check its disk or mount");
    }
    const int signal = child_->Kill();
    if (signal == SIGKILL) return DataLoss("the helper that was reading it was killed; check for a lack of memory");
    return DataLoss("the file is damaged: ", library_, signal == SIGPROF ? " hangs" : " crashes or runs out of memory",
                    " on it; restore it from a good copy");
  }

  std::unique_ptr<ChildProcess> child_;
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
