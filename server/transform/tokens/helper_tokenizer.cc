#include <sys/socket.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>

#include "absl/strings/str_split.h"
#include "common/message_socket.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/child_process.h"
#include "server/base/log.h"
#include "server/transform/tokens/tokenizer.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<IdRows> ParseIdRows(absl::string_view answer, size_t count) {
  const absl::Status malformed = absl::InternalError("its helper's answer can't be read; install the package again");
  if (answer.size() / 8 < count) return malformed;
  IdRows rows;
  rows.ids.reserve(answer.size() / 8 - count);
  absl::string_view rest = answer.substr(8 * count);
  for (size_t row = 0; row < count; ++row) {
    const int64_t length = WordAt(answer, row);
    if (length < -std::ssize(rest) || length > std::ssize(rest) / 8) return malformed;
    if (length < 0) rows.faults[row] = Printable(rest.substr(0, -length));
    rows.ids.resize(rows.ids.size() + std::max<int64_t>(0, length));
    int32_t* const out = rows.ids.data() + rows.starts.back();
    for (int64_t i = 0; i < length; ++i) out[i] = static_cast<int32_t>(WordAt(rest, i));
    rest.remove_prefix(length < 0 ? -length : 8 * length);
    rows.starts.push_back(rows.ids.size());
  }
  return rows;
}

// Runs a library in helper processes, which start as they are needed.
class HelperTokenizer : public Tokenizer {
 public:
  HelperTokenizer(TokenizerFiles files, HelperSetup setup) : files_(std::move(files)), setup_(std::move(setup)) {}

  absl::Status Load() {
    SF_ASSIGN_OR_RETURN(std::unique_ptr<ChildProcess> helper, Start(greeting_));
    std::vector<std::string> lines = absl::StrSplit(greeting_, '\n');
    lines.resize(4);
    facts_ = {Printable(lines[0]), Printable(lines[1]), lines[2], Printable(lines[3])};
    idle_.push_back({std::move(helper), Clock::now()});
    return absl::OkStatus();
  }

  const Facts& facts() const override { return facts_; }

  absl::StatusOr<IdRows> Encode(std::span<const absl::string_view> texts, Input input,
                                std::optional<uint64_t> most) const override {
    std::string request;
    AppendWord(most.value_or(0), request);
    AppendWord(texts.size(), request);
    size_t size = 0;
    for (const absl::string_view text : texts) {
      AppendWord(text.size(), request);
      size += text.size();
    }
    request.reserve(request.size() + size);
    for (const absl::string_view text : texts) request.append(text.data(), text.size());

    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return busy_ < setup_.most_helpers; });
    ++busy_;
    lock.unlock();
    const absl::StatusOr<std::string> answer = Ask(input, request);
    lock.lock();
    --busy_;
    lock.unlock();
    freed_.notify_one();
    SF_RETURN_IF_ERROR(answer.status());
    return ParseIdRows(*answer, texts.size());
  }

  void Trim() const override {
    constexpr std::chrono::minutes kLongestIdle(10);
    std::lock_guard lock(mutex_);
    while (!idle_.empty() && Clock::now() - idle_.front().since > kLongestIdle) idle_.pop_front();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Idle {
    std::unique_ptr<ChildProcess> helper;
    Clock::time_point since;
  };

  // Aborted if another helper may do better.
  static absl::StatusOr<std::string> AnswerOf(ChildProcess& helper, bool was_sent, uint64_t bytes) {
    const bool has_spoken =
        was_sent && helper.WaitForAnswer(ChildProcess::kLongestSilence + std::chrono::seconds(bytes >> 14));
    if (auto answer = has_spoken ? ReceiveMessage<TokenAnswer>(helper.socket(), kLargestHelperMessage) : std::nullopt) {
      if (answer->kind == TokenAnswer::kDone) return std::move(answer->body);
      return FailedPrecondition(Printable(answer->body));
    }
    if (helper.IsStopped()) return absl::AbortedError("its helper has been stopped; find what sends it SIGSTOP");
    const int signal = helper.Kill();
    if (signal == SIGPROF) return absl::AbortedError("its helper hangs; check the tokenizer and its chat template");
    return absl::AbortedError(
        "its helper has crashed, stalled or been killed; check for a lack of memory, and that SHARDFEED_PYTHON is "
        "Python 3.8 or later");
  }

  absl::StatusOr<std::unique_ptr<ChildProcess>> Start(std::string& greeting) const {
    const std::vector<std::string> command = files_.is_json
                                                 ? std::vector<std::string>{setup_.python, "-B", setup_.script}
                                                 : std::vector<std::string>{setup_.sentencepiece};
    absl::StatusOr<std::unique_ptr<ChildProcess>> started = ChildProcess::Start(
        command[0], command, {"PATH", "HOME", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH"});
    if (files_.is_json && absl::IsNotFound(started.status())) {
      return FailedPrecondition(
          "it runs in Python, and ", Printable(setup_.python),
          " can't be run; install Python 3.11 or later, as by `apt install python3`, or set SHARDFEED_PYTHON to one");
    }
    SF_ASSIGN_OR_RETURN(std::unique_ptr<ChildProcess> helper, std::move(started));
    SF_RETURN_IF_ERROR(AnswerOf(*helper, true, 0).status());
    const timeval patience{10, 0};  // From now on it reads at once, unless it has been stopped.
    setsockopt(helper->socket(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    const std::array<absl::string_view, 4> parts = {files_.model.bytes, files_.settings, files_.special_tokens,
                                                    files_.chat_template};
    const bool was_sent =
        std::ranges::all_of(parts, [&](absl::string_view part) { return SendMessage(helper->socket(), 0, part); });
    SF_ASSIGN_OR_RETURN(greeting, AnswerOf(*helper, was_sent, 0));
    return helper;
  }

  absl::StatusOr<std::unique_ptr<ChildProcess>> TakeOrStart() const {
    for (std::lock_guard lock(mutex_); !idle_.empty();) {
      std::unique_ptr<ChildProcess> helper = std::move(idle_.back().helper);
      idle_.pop_back();
      if (helper->IsRunning()) return helper;
    }
    std::string greeting;
    absl::StatusOr<std::unique_ptr<ChildProcess>> helper = Start(greeting);
    if (!helper.ok() || greeting == greeting_) return helper;
    return FailedPrecondition(
        "its library has changed since the daemon started, and the ids might too; restart the daemon");
  }

  absl::StatusOr<std::string> Ask(Input input, const std::string& request) const {
    constexpr int kAttempts = 3;
    for (int attempt = 1;; ++attempt) {
      absl::StatusOr<std::unique_ptr<ChildProcess>> helper = TakeOrStart();
      absl::StatusOr<std::string> answer =
          helper.ok() ? AnswerOf(**helper, SendMessage((*helper)->socket(), input, request), request.size())
                      : helper.status();
      if (answer.ok()) {
        std::lock_guard lock(mutex_);
        idle_.push_back({*std::move(helper), Clock::now()});
      }
      if (!absl::IsAborted(answer.status())) return answer;
      const absl::string_view message = answer.status().message();
      if (attempt == kAttempts) return FailedPrecondition(message);
      LogWarning(absl::StrCat("a tokenizer: ", message.substr(0, message.rfind("; ")), ", and is replaced"));
    }
  }

  const TokenizerFiles files_;
  const HelperSetup setup_;
  std::string greeting_;
  Facts facts_;

  mutable std::mutex mutex_;
  mutable std::condition_variable freed_;
  mutable std::deque<Idle> idle_;  // The latest last, so that those which are not needed age.
  mutable size_t busy_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const Tokenizer>> LoadInHelpers(TokenizerFiles files, HelperSetup setup) {
  const std::filesystem::path& helper = files.is_json ? setup.script : setup.sentencepiece;
  if (std::error_code ignored; !std::filesystem::exists(helper, ignored)) {
    return NotFound(Printable(helper.string()), " is missing; install the whole package, and not the program alone");
  }
  auto tokenizer = std::make_unique<HelperTokenizer>(std::move(files), std::move(setup));
  SF_RETURN_IF_ERROR(tokenizer->Load());
  return tokenizer;
}

}  // namespace shardfeed::server
