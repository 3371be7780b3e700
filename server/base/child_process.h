#ifndef SHARDFEED_SERVER_BASE_CHILD_PROCESS_H_
#define SHARDFEED_SERVER_BASE_CHILD_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common/handle.h"

namespace shardfeed::server {

// A helper whose standard input is a socket to the daemon. It is killed when this is destroyed. One thread at a time.
class ChildProcess {
 public:
  // For a helper that is blocked, as on a dead mount. Each limits its own processor time.
  static constexpr std::chrono::seconds kLongestSilence{120};

  // A `program` with no slash is looked for in PATH, and the error is NotFound if it is missing. The helper gets only
  // the variables that are named, so it holds no credentials.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(const std::string& program,
                                                             std::vector<std::string> arguments,
                                                             std::initializer_list<absl::string_view> variables);

  ~ChildProcess() { Kill(); }

  int socket() const { return socket_.get(); }
  bool IsRunning() const;

  // By a signal or a debugger, which says nothing of its work.
  bool IsStopped() const;

  // Whether it has something to say, or has ended. False once it is stopped, or has been silent for `patience`.
  bool WaitForAnswer(std::chrono::seconds patience) const;

  // Returns the signal that ended it, or 0.
  int Kill();

 private:
  bool IsIn(int states) const;

  pid_t id_ = 0;
  Descriptor socket_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_CHILD_PROCESS_H_
