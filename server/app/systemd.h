#ifndef SHARDFEED_SERVER_APP_SYSTEMD_H_
#define SHARDFEED_SERVER_APP_SYSTEMD_H_

#include <chrono>
#include <optional>
#include <string>

#include "common/unix_socket.h"

namespace shardfeed::server {

// The notices of a unit with Type=notify. Without NOTIFY_SOCKET they go nowhere. One thread at a time.
class Systemd {
 public:
  explicit Systemd(bool is_wanted);

  // `status` is a line for `systemctl status`.
  void StillStarting(const std::string& status) const;
  void Ready(const std::string& status) const;
  void Reloading() const;
  void Stopping() const;

  // Tells the watchdog so, if that is due.
  void Alive();

 private:
  using Clock = std::chrono::steady_clock;

  void Send(const std::string& notice) const;

  std::optional<SocketName> socket_;
  std::optional<std::chrono::microseconds> watchdog_;
  Clock::time_point next_alive_;
};

// 1, but for a unit that has never served: then the code after which it is not restarted. Later failures may pass, as
// an outage of the storage does.
int CodeOfFailedStart();
void NoteHasServed();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_SYSTEMD_H_
