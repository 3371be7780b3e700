#include "server/app/systemd.h"

#include <sysexits.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/handle.h"
#include "common/small_file.h"
#include "common/text.h"

namespace shardfeed::server {

namespace {

// Empty outside the unit.
std::filesystem::path MarkOfService() { return Variable("SHARDFEED_SERVED_MARK"); }

}  // namespace

int CodeOfFailedStart() {
  std::error_code ignored;
  return MarkOfService().empty() || std::filesystem::exists(MarkOfService(), ignored) ? 1 : EX_CONFIG;
}

void NoteHasServed() {
  if (!MarkOfService().empty()) std::ofstream(MarkOfService()).close();
}

Systemd::Systemd(bool is_wanted) {
  std::string name = is_wanted ? Variable("NOTIFY_SOCKET") : "";
  if (name.starts_with('@')) name[0] = '\0';
  socket_ = SocketName::Of(name);
  const std::string watched = Variable("WATCHDOG_PID");
  const absl::StatusOr<uint64_t> interval = ParseCount(Variable("WATCHDOG_USEC"));
  if (interval.ok() && (watched.empty() || watched == absl::StrCat(getpid()))) watchdog_.emplace(*interval);
}

void Systemd::StillStarting(const std::string& status) const {
  Send("EXTEND_TIMEOUT_USEC=60000000\nSTATUS=" + Printable(status));
}

void Systemd::Ready(const std::string& status) const { Send("READY=1\nSTATUS=" + Printable(status)); }

void Systemd::Reloading() const {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch());
  Send(absl::StrCat("RELOADING=1\nMONOTONIC_USEC=", now.count()));
}

void Systemd::Stopping() const { Send("STOPPING=1"); }

void Systemd::Alive() {
  if (!watchdog_ || Clock::now() < next_alive_) return;
  next_alive_ = Clock::now() + *watchdog_ / 4;
  Send("WATCHDOG=1");
}

void Systemd::Send(const std::string& notice) const {
  if (!socket_) return;
  const timeval patience{1, 0};
  const Descriptor out(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  setsockopt(out.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  if (socket_->Connect(out.get())) send(out.get(), notice.data(), notice.size(), MSG_NOSIGNAL);
}

}  // namespace shardfeed::server
