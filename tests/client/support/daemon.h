#ifndef SHARDFEED_TESTS_CLIENT_SUPPORT_DAEMON_H_
#define SHARDFEED_TESTS_CLIENT_SUPPORT_DAEMON_H_

#include <cstdint>
#include <optional>
#include <string>

#include "tests/client/support/process.h"
#include "tests/support/testing.h"

namespace shardfeed {

// A real daemon that serves data.h5, with one array, x, in which row i is i. The variable SERVER_PROGRAM may name
// another program than the build's.
class TestDaemon {
 public:
  static constexpr uint64_t kRows = 1000;

  TestDaemon();
  // Serves these JSON Lines instead.
  explicit TestDaemon(const std::string& lines);

  const std::string& address() const { return address_; }

  // Returns once it is ready, at the same address.
  void Start();
  // Starts it again on that file and another.
  void Grow(const std::string& lines);
  void Kill() { process_.reset(); }

 private:
  const TemporaryFolder folder_;
  std::string data_ = folder_.path() / "data.h5";
  const std::string address_ = "unix:" + (folder_.path() / "socket").string();
  std::optional<Process> process_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_TESTS_CLIENT_SUPPORT_DAEMON_H_
