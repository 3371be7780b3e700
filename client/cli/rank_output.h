#ifndef SHARDFEED_CLIENT_CLI_RANK_OUTPUT_H_
#define SHARDFEED_CLIENT_CLI_RANK_OUTPUT_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "common/handle.h"

namespace shardfeed {

// Passes the ranks' output on in whole lines, and remembers each one's last. It has a thread of its own, so that a
// reader that stalls does not keep the launcher from stopping the ranks.
class RankOutput {
 public:
  // Before Start. `destination` is a descriptor, or -1 to show nothing.
  void Add(uint64_t rank, Descriptor pipe, int destination, std::string prefix);

  void Start();

  // Once the ranks have ended: reads what is left.
  void Finish();

  // After Finish.
  std::string LastLines(uint64_t rank) const;

 private:
  struct Source {
    uint64_t rank;
    Descriptor pipe;
    int destination;
    std::string prefix;
    std::string partial;
  };

  void Run();
  void Read(Source& source);

  std::vector<Source> sources_;
  std::map<uint64_t, std::deque<std::string>> last_lines_;
  Descriptor finish_;
  std::thread thread_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_RANK_OUTPUT_H_
