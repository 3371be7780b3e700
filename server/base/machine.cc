#include "server/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace shardfeed::server {

size_t UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

uint64_t UsableMemory(const std::filesystem::path& root) {
  uint64_t usable = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));  // id:controllers:path
    if (parts.size() != 3) continue;
    const bool unified = parts[1].empty();
    if (!unified && !absl::StrContains(parts[1], "memory")) continue;
    const std::filesystem::path mount = root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    for (auto group = std::filesystem::path(parts[2]).relative_path();; group = group.parent_path()) {
      uint64_t limit = 0;
      if (std::ifstream(mount / group / (unified ? "memory.max" : "memory.limit_in_bytes")) >> limit) {
        usable = std::min(usable, limit);
      }
      if (group.empty()) break;
    }
  }
  return usable;
}

}  // namespace shardfeed::server
