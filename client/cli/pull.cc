#include "client/cli/pull.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"
#include "client/cli/batch_json.h"
#include "client/cli/preview.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr absl::string_view kClearLine = "\r\x1b[K";

class Tally {
 public:
  void Add(const Batch& batch) {
    ++batches_;
    samples_ += batch.valid;
    for (const Batch::Field& field : batch.fields) bytes_ += field.tensor.bytes().size();
    if (!batch.state.empty()) state_ = batch.state;
  }

  const std::string& state() const { return state_; }

  std::string Bar(const Batch& batch, uint64_t total) const {
    constexpr size_t kWidth = 20;
    if (total == kUncounted) {
      return absl::StrFormat("epoch %d, step %d  %s samples/s", batch.epoch, batch.step + 1,
                             FormatCount(PerSecond(samples_)));
    }
    const double share = static_cast<double>(batches_) / static_cast<double>(total);
    const auto filled = static_cast<size_t>(share * kWidth);
    return absl::StrFormat("[%s%s] %3.0f%%  epoch %d, step %d/%d  %s samples/s", std::string(filled, '#'),
                           std::string(kWidth - filled, '-'), 100 * share, batch.epoch, batch.step + 1,
                           batch.steps_in_epoch, FormatCount(PerSecond(samples_)));
  }

  std::string Summary() const {
    return absl::StrFormat("%s, %s, %s in %.2f s: %s samples/s, %s/s\n%s",
                           absl::StrCat(FormatCount(batches_), batches_ == 1 ? " batch" : " batches"),
                           CountOf(samples_, "sample"), FormatSize(bytes_), Seconds(), FormatCount(PerSecond(samples_)),
                           FormatSize(PerSecond(bytes_)), state_.empty() ? "" : absl::StrCat("state: ", state_, "\n"));
  }

 private:
  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  uint64_t PerSecond(uint64_t count) const { return std::llround(static_cast<double>(count) / Seconds()); }

  const Clock::time_point start_ = Clock::now();
  uint64_t batches_ = 0;
  uint64_t samples_ = 0;
  uint64_t bytes_ = 0;
  std::string state_;
};

absl::Status Print(const std::string& text) {
  if (std::cout << text << std::flush) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("writing to standard output failed: ", ErrnoText(errno), "; check where it goes"));
}

}  // namespace

absl::Status Pull(ClientOptions client_options, const StreamOptions& options, Output output) {
  const bool shows_bar = output == Output::kSummary && isatty(STDERR_FILENO) != 0;
  if (shows_bar) {
    client_options.on_warning = [](absl::string_view text) {
      std::cerr << absl::StrCat(kClearLine, "shardfeed: warning: ", Printable(text), "\n");
    };
  }
  Tally tally;
  SF_ASSIGN_OR_RETURN(const Client client, Client::Create(std::move(client_options)));
  SF_ASSIGN_OR_RETURN(Stream stream, client.Open(options));
  auto tell_left_out = [&stream, told = uint64_t{0}]() mutable {
    if (std::exchange(told, stream.left_out()) == stream.left_out()) return;
    std::cerr << absl::StrCat("shardfeed: info: their lengths leave out ", CountOf(told, "sample"), "\n");
  };
  tell_left_out();
  if (options.count_steps) {
    std::cerr << absl::StrCat("shardfeed: info: the epoch has ", CountOf(stream.steps_per_epoch(), "step"), "\n");
  }
  for (Clock::time_point next_bar;;) {
    const absl::StatusOr<std::optional<Batch>> next = stream.Next();
    if (!next.ok() || !*next) {
      if (shows_bar) std::cerr << kClearLine;
      tell_left_out();
      if (absl::IsUnavailable(next.status()) && !tally.state().empty()) {
        return absl::UnavailableError(absl::StrCat(next.status().message(), ", which is ", tally.state()));
      }
      SF_RETURN_IF_ERROR(next.status());
      return output == Output::kSummary ? Print(tally.Summary()) : absl::OkStatus();
    }
    const Batch& batch = **next;
    tally.Add(batch);
    if (output != Output::kSummary) SF_RETURN_IF_ERROR(Print(BatchJson(batch, output == Output::kValues)));
    if (shows_bar && Clock::now() >= next_bar) {
      std::cerr << absl::StrCat(kClearLine, tally.Bar(batch, stream.batches()));
      next_bar = Clock::now() + std::chrono::milliseconds(100);
    }
  }
}

absl::Status PullIds(const ClientOptions& client_options, const StreamOptions& options,
                     const std::vector<uint64_t>& ids, Output output) {
  Tally tally;
  SF_ASSIGN_OR_RETURN(const Client client, Client::Create(client_options));
  SF_ASSIGN_OR_RETURN(const Batch batch, client.Fetch(options.dataset, ids, options.view));
  tally.Add(batch);
  return Print(output == Output::kSummary ? tally.Summary() : BatchJson(batch, output == Output::kValues));
}

absl::Status Preview(const ClientOptions& client_options, StreamOptions options, const std::vector<uint64_t>& ids,
                     const std::string& path) {
  SF_RETURN_IF_ERROR(PrepareForPreview(options.view));
  SF_ASSIGN_OR_RETURN(const Client client, Client::Create(client_options));
  if (!ids.empty()) {
    SF_ASSIGN_OR_RETURN(const Batch batch, client.Fetch(options.dataset, ids, options.view));
    return SavePreview(batch, options.view, path);
  }
  options.steps = 1;
  SF_ASSIGN_OR_RETURN(Stream stream, client.Open(options));
  SF_ASSIGN_OR_RETURN(std::optional<Batch> batch, stream.Next());
  return SavePreview(batch ? *std::move(batch) : Batch(), options.view, path);
}

absl::Status PrintLengths(const ClientOptions& client_options, const StreamOptions& options, const std::string& field) {
  SF_ASSIGN_OR_RETURN(const Client client, Client::Create(client_options));
  SF_ASSIGN_OR_RETURN(const Lengths table, client.GetLengths(options.dataset, field, options.view));
  for (size_t i = 0; i < std::min(table.ids.size(), table.lengths.size()); ++i) {
    std::cout << table.ids[i] << '\t' << table.lengths[i] << '\n';
  }
  return Print("");
}

}  // namespace shardfeed
