#include "client/cli/rank_output.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/posix_io.h"

namespace shardfeed {
namespace {

constexpr size_t kLinesKept = 20;
constexpr size_t kLongestLine = 1 << 20;

}  // namespace

void RankOutput::Add(uint64_t rank, Descriptor pipe, int destination, std::string prefix) {
  sources_.push_back({rank, std::move(pipe), destination, std::move(prefix)});
}

void RankOutput::Start() {
  finish_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  thread_ = std::thread(&RankOutput::Run, this);
}

void RankOutput::Finish() {
  eventfd_write(finish_.get(), 1);
  thread_.join();
}

std::string RankOutput::LastLines(uint64_t rank) const {
  const auto found = last_lines_.find(rank);
  return found == last_lines_.end() ? "" : absl::StrJoin(found->second, "");
}

void RankOutput::Run() {
  for (bool is_finishing = false;;) {
    std::vector<pollfd> watched;
    watched.reserve(sources_.size() + 1);
    for (const Source& source : sources_) watched.push_back({source.pipe.get(), POLLIN});
    watched.push_back({is_finishing ? -1 : finish_.get(), POLLIN});
    if (poll(watched.data(), watched.size(), is_finishing ? 0 : -1) == 0) return;
    is_finishing |= watched.back().revents != 0;
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (watched[i].revents != 0) Read(sources_[i]);
    }
  }
}

void RankOutput::Read(Source& source) {
  std::array<char, 1 << 16> bytes;
  const ssize_t size = read(source.pipe.get(), bytes.data(), bytes.size());
  if (size < 0 && errno == EINTR) return;
  if (size > 0) source.partial.append(bytes.data(), size);
  if (size <= 0) source.pipe = Descriptor();
  if (!source.partial.empty() && (size <= 0 || source.partial.size() > kLongestLine) && source.partial.back() != '\n') {
    source.partial += '\n';
  }

  // A progress bar ends its lines with '\r'. They are shown, but only the last of them is remembered.
  std::string shown;
  std::deque<std::string>& last = last_lines_[source.rank];
  size_t start = 0;
  for (size_t end = 0; (end = source.partial.find_first_of("\r\n", start)) != std::string::npos; start = end + 1) {
    if (source.partial.compare(end, 2, "\r\n") == 0) ++end;
    const std::string line = source.partial.substr(start, end + 1 - start);
    absl::StrAppend(&shown, source.prefix, line);
    if (line.back() == '\n') last.push_back(line);
    if (last.size() > kLinesKept) last.pop_front();
  }
  source.partial.erase(0, start);
  // If nobody reads it any more the ranks still run.
  if (source.destination >= 0) WriteAll(source.destination, std::as_bytes(std::span(shown)));
}

}  // namespace shardfeed
