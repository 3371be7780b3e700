#ifndef SHARDFEED_CLIENT_CLI_RANK_OUTPUT_H_
#define SHARDFEED_CLIENT_CLI_RANK_OUTPUT_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "common/handle.h"

namespace shardfeed {

// Passes the ranks' output on, and remembers each one's last lines. It has a thread of its own, so that a reader that
// stalls does not keep the launcher from stopping the ranks, or itself.
class RankOutput {
 public:
  // Before Start. `destination` is a descriptor, or -1 to show nothing. With a prefix it comes in whole lines, except
  // for one that is left open for a while, such as a prompt.
  void Add(uint64_t rank, Descriptor pipe, int destination, std::string prefix);

  void Start();

  // Once the ranks have ended: the thread reads what is left, and then prints what `epilogue` gives as an error.
  void Finish(std::function<std::string()> epilogue);
  bool HasFinished();

  // For the epilogue: indented, and pipe by pipe, since a rank's buffers say nothing of the order between them.
  std::string LastLines(uint64_t rank) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Source {
    uint64_t rank;
    Descriptor pipe;
    int destination;
    std::string prefix;
    std::string unshown;
    Clock::time_point heard;
    std::string tail;
  };

  void Run();
  void Read(Source& source);
  void Show(Source& source, size_t size);
  void EndLine(int destination);

  std::vector<Source> sources_;
  std::map<int, const Source*> in_mid_line_;  // By destination.
  bool has_warned_ = false;
  Descriptor finish_;
  std::function<std::string()> epilogue_;
  std::atomic<bool> has_finished_ = false;
  std::thread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RANK_OUTPUT_H_
