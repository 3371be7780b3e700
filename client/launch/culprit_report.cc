#include "client/launch/culprit_report.h"

#include <random>

#include "absl/strings/str_format.h"
#include "client/launch/launcher.h"
#include "common/unix_socket.h"

namespace shardfeed {
namespace {

Descriptor DatagramSocket() { return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

}  // namespace

CulpritListener::CulpritListener()
    : name_(absl::StrFormat("shardfeed-launch-%08x%08x", std::random_device()(), std::random_device()())),
      socket_(DatagramSocket()) {
  SocketName::Of('\0' + name_)->Bind(socket_.get());  // If it fails, the first rank to exit gets the blame.
}

std::optional<uint64_t> CulpritListener::RecentCulprit() {
  constexpr std::chrono::seconds kLongestClosing(30);
  const auto now = std::chrono::steady_clock::now();
  for (uint64_t rank = 0; recv(socket_.get(), &rank, sizeof(rank), 0) == sizeof(rank); reported_at_ = now) {
    culprit_ = rank;
  }
  return now - reported_at_ < kLongestClosing ? culprit_ : std::nullopt;
}

std::string LauncherOf(uint64_t rank, uint64_t world_size) {
  const absl::StatusOr<Launch> launch = ReadLaunch();
  const char* const name = std::getenv(kLauncherVariable);
  return name != nullptr && launch.ok() && launch->rank == rank && launch->world_size == world_size ? name : "";
}

void ReportCulprit(const std::string& launcher, uint64_t rank) {
  const std::optional<SocketName> name = SocketName::Of('\0' + launcher);
  if (launcher.empty() || !name) return;
  if (const Descriptor socket = DatagramSocket(); name->Connect(socket.get())) {
    send(socket.get(), &rank, sizeof(rank), MSG_NOSIGNAL);
  }
}

}  // namespace shardfeed
