// How a group tells `shardfeed launch` which rank is at fault, since that rank may not be the first to exit.
#ifndef SHARDFEED_CLIENT_LAUNCH_CULPRIT_REPORT_H_
#define SHARDFEED_CLIENT_LAUNCH_CULPRIT_REPORT_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "common/handle.h"

namespace shardfeed {

// Holds the name of the launcher's abstract datagram socket.
inline constexpr char kLauncherVariable[] = "SHARDFEED_LAUNCHER";

class CulpritListener {
 public:
  CulpritListener();

  const std::string& name() const { return name_; }

  // The rank that was last blamed, unless the job has lived on for long since. It does not block. Call it often.
  std::optional<uint64_t> RecentCulprit();

 private:
  const std::string name_;
  const Descriptor socket_;
  std::optional<uint64_t> culprit_;
  std::chrono::steady_clock::time_point reported_at_;
};

// The launcher's name, or nothing if there is none, or a group with this rank and size is not the one that it started.
std::string LauncherOf(uint64_t rank, uint64_t world_size);

// It does nothing if `launcher` is empty or has gone.
void ReportCulprit(const std::string& launcher, uint64_t rank);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_LAUNCH_CULPRIT_REPORT_H_
