// What this process may use of the machine.
#ifndef SHARDFEED_SERVER_BASE_MACHINE_H_
#define SHARDFEED_SERVER_BASE_MACHINE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace shardfeed::server {

// The cores in the affinity mask.
size_t UsableCores();

// The machine's memory, or the lowest limit of the process's cgroup (v1 or v2) and those above it.
// `root` is where /proc and /sys are found.
uint64_t UsableMemory(const std::filesystem::path& root = "/");

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_MACHINE_H_
