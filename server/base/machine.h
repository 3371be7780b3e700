// What this process may use of the machine, and what it does use.
#ifndef SHARDFEED_SERVER_BASE_MACHINE_H_
#define SHARDFEED_SERVER_BASE_MACHINE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace shardfeed::server {

// Each keeps within the lowest limit of the process's cgroup (v1 or v2) and those above it. `root` is where /proc and
// /sys are found.
size_t UsableCores(const std::filesystem::path& root = "/");
uint64_t UsableMemory(const std::filesystem::path& root = "/");

// Whether systemd has given the process empty folders of its own for /tmp and /var/tmp, and the path is in one.
bool IsInPrivateTmp(const std::filesystem::path& path, const std::filesystem::path& root = "/");

uint64_t DescriptorLimit();

double ProcessorSeconds();
uint64_t ResidentBytes();
uint64_t OpenDescriptors();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_MACHINE_H_
