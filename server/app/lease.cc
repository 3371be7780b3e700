#include "server/app/lease.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>
#include <vector>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::Status LeaveStartingRank() {
  const pid_t child = fork();
  if (child < 0) {
    return ResourceExhausted("the daemon can't fork: ", ErrnoText(errno), "; raise the limit on processes");
  }
  if (child > 0) _exit(0);
  // The kernel narrows this to the cpuset.
  const std::vector<uint64_t> all(128, ~uint64_t{0});
  sched_setaffinity(0, all.size() * sizeof(uint64_t), reinterpret_cast<const cpu_set_t*>(all.data()));
  return absl::OkStatus();
}

absl::Status EndWithLastUser(const std::filesystem::path& folder) {
  const int users = open((folder / "users").c_str(), O_RDWR | O_CLOEXEC);
  if (users < 0) {
    return NotFound(Printable((folder / "users").string()), ": ", ErrnoText(errno),
                    "; leave --lease to shardfeed.serve()");
  }
  std::thread([folder, users] {
    while (flock(users, LOCK_EX) != 0 && errno == EINTR) continue;
    // A newcomer waits for the lock while `users` is there, so that goes last.
    for (const char* name : {"socket", "socket.shm", "log", "alive", "users"}) unlink((folder / name).c_str());
    rmdir(folder.c_str());
    _exit(0);
  }).detach();
  return absl::OkStatus();
}

}  // namespace shardfeed::server
