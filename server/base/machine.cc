#include "server/base/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/arithmetic.h"

namespace shardfeed::server {
namespace {

namespace fs = std::filesystem;

// The folders of the process's cgroups that may have this controller, and of those above them.
std::vector<fs::path> GroupFolders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));  // id:controllers:path
    if (parts.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(parts[1], ',');
    const bool unified = parts[1].empty();
    if (!unified && std::count(controllers.begin(), controllers.end(), controller) == 0) continue;
    for (auto group = fs::path(parts[2]).relative_path();; group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller) / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace

size_t UsableCores(const fs::path& root) {
  cpu_set_t mask;
  size_t cores =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : std::thread::hardware_concurrency();
  for (const fs::path& folder : GroupFolders(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, DivideRoundingUp(quota, period));
  }
  return std::max<size_t>(cores, 1);
}

uint64_t UsableMemory(const fs::path& root) {
  uint64_t usable = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : GroupFolders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (uint64_t limit = 0; std::ifstream(folder / name) >> limit) usable = std::min(usable, limit);
    }
  }
  return usable;
}

bool IsInPrivateTmp(const std::filesystem::path& path, const std::filesystem::path& root) {
  const std::string folder = path.lexically_normal().string() + "/";
  if (!folder.starts_with("/tmp/") && !folder.starts_with("/var/tmp/")) return false;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    if (line.find("/systemd-private-") != std::string::npos && line.find("/tmp /tmp ") != std::string::npos) {
      return true;
    }
  }
  return false;
}

uint64_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

double ProcessorSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

uint64_t ResidentBytes() {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

uint64_t OpenDescriptors() {
  std::error_code error;
  return std::distance(fs::directory_iterator("/proc/self/fd", error), fs::directory_iterator());
}

}  // namespace shardfeed::server
