#include "client/cli/rank_output.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/posix_io.h"
#include "common/status.h"

namespace shardfeed {
namespace {

constexpr size_t kLinesKept = 20;
constexpr size_t kBytesKept = 1 << 16;
constexpr size_t kLongestLine = 1 << 20;
constexpr std::chrono::milliseconds kPatienceWithOpenLine(500);

bool Write(int destination, const std::string& text) { return WriteAll(destination, std::as_bytes(std::span(text))); }

}  // namespace

void RankOutput::Add(uint64_t rank, Descriptor pipe, int destination, std::string prefix) {
  sources_.push_back({rank, std::move(pipe), destination, std::move(prefix)});
}

void RankOutput::Start() {
  finish_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  thread_ = std::thread(&RankOutput::Run, this);
}

void RankOutput::Finish(std::function<std::string()> epilogue) {
  epilogue_ = std::move(epilogue);
  eventfd_write(finish_.get(), 1);
}

bool RankOutput::HasFinished() {
  if (!has_finished_) return false;
  if (thread_.joinable()) thread_.join();
  return true;
}

std::string RankOutput::LastLines(uint64_t rank) const {
  std::string text;
  for (const Source& source : sources_) {
    if (source.rank != rank) continue;
    const std::vector<absl::string_view> lines = absl::StrSplit(source.tail, '\n', absl::SkipWhitespace());
    for (size_t i = lines.size() - std::min(lines.size(), kLinesKept); i < lines.size(); ++i) {
      // A progress bar starts over with '\r'.
      const absl::string_view line = absl::StripTrailingAsciiWhitespace(lines[i]);
      absl::StrAppend(&text, "  ", line.substr(line.rfind('\r') + 1), "\n");
    }
  }
  return text;
}

void RankOutput::Run() {
  for (bool is_finishing = false;;) {
    std::vector<pollfd> watched;
    watched.reserve(sources_.size() + 1);
    for (const Source& source : sources_) watched.push_back({source.pipe.get(), POLLIN});
    watched.push_back({is_finishing ? -1 : finish_.get(), POLLIN});
    const Clock::time_point now = Clock::now();  // A rank that the poll finds silent was so until then.
    if (poll(watched.data(), watched.size(), is_finishing ? 0 : 200) == 0 && is_finishing) break;
    is_finishing |= watched.back().revents != 0;
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (watched[i].revents != 0) {
        Read(sources_[i]);
      } else if (now - sources_[i].heard > kPatienceWithOpenLine) {
        Show(sources_[i], sources_[i].unshown.size());
      }
    }
  }
  if (const std::string epilogue = epilogue_(); !epilogue.empty()) {
    for (const int destination : {STDOUT_FILENO, STDERR_FILENO}) EndLine(destination);
    Write(STDERR_FILENO, epilogue);
  }
  has_finished_ = true;
}

void RankOutput::Read(Source& source) {
  std::array<char, 1 << 16> bytes;
  const ssize_t size = read(source.pipe.get(), bytes.data(), bytes.size());
  if (size < 0 && errno == EINTR) return;
  if (size <= 0) {
    source.pipe = Descriptor();
    Show(source, source.unshown.size());
    if (!source.prefix.empty() && in_mid_line_[source.destination] == &source) EndLine(source.destination);
    return;
  }
  source.heard = Clock::now();
  source.tail.append(bytes.data(), size);
  if (source.tail.size() > 2 * kBytesKept) source.tail.erase(0, source.tail.size() - kBytesKept);
  source.unshown.append(bytes.data(), size);
  const bool shows_all = source.prefix.empty() || source.unshown.size() > kLongestLine;
  Show(source, shows_all ? source.unshown.size() : source.unshown.find_last_of("\r\n") + 1);
}

// The first `size` bytes that it has not shown.
void RankOutput::Show(Source& source, size_t size) {
  const std::string text = source.unshown.substr(0, size);
  source.unshown.erase(0, size);
  if (text.empty() || source.destination < 0) return;
  if (in_mid_line_[source.destination] != &source) EndLine(source.destination);
  bool is_in_line = in_mid_line_[source.destination] != nullptr;
  std::string shown;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of("\r\n", start), text.size() - 1);
    if (text.compare(end, 2, "\r\n") == 0) ++end;
    absl::StrAppend(&shown, is_in_line ? "" : source.prefix, text.substr(start, end + 1 - start));
    is_in_line = text[end] != '\n' && text[end] != '\r';
  }
  in_mid_line_[source.destination] = is_in_line ? &source : nullptr;
  if (!Write(source.destination, shown) && !std::exchange(has_warned_, true)) {
    Write(STDERR_FILENO, absl::StrCat("shardfeed: warning: the ranks' output is being lost (", ErrnoText(errno),
                                      "), but they go on\n"));
  }
}

void RankOutput::EndLine(int destination) {
  if (std::exchange(in_mid_line_[destination], nullptr) != nullptr) Write(destination, "\n");
}

}  // namespace shardfeed
