#ifndef SHARDFEED_TESTS_CLIENT_SUPPORT_PROCESS_H_
#define SHARDFEED_TESTS_CLIENT_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "common/handle.h"

namespace shardfeed {

// A child whose standard input and output are the test's to use. It is killed with this object.
class Process {
 public:
  // `variables` are set on top of this process's, less those that would steer the child.
  explicit Process(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables = {});
  Process(const Process&) = delete;
  ~Process();

  // The next line, without its end. Empty at the output's end, or after a time that only a fault would reach.
  std::string ReadLine();
  bool HasOutput() const;
  void WriteLine();

  void Signal(int signal) const;

  // All further output, and then "exit CODE" unless that is 0.
  std::string Finish();

 private:
  pid_t id_ = 0;
  Descriptor socket_;
  bool has_stalled_ = false;
};

}  // namespace shardfeed

#endif  // SHARDFEED_TESTS_CLIENT_SUPPORT_PROCESS_H_
