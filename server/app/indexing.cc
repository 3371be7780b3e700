#include "server/app/indexing.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "server/base/machine.h"

namespace shardfeed::server {

namespace {

// The wheel's trampoline runs the C library's loader as the program, and gives its own path as the program's name.
std::string OwnProgram() {
  const bool is_run_by_loader = getauxval(AT_BASE) == 0;
  return is_run_by_loader || access("/proc/self/exe", X_OK) != 0 ? program_invocation_name : "/proc/self/exe";
}

}  // namespace

// There are more helpers than threads, so that a long indexing leaves some for other datasets and for reading.
Indexing::Indexing(const std::filesystem::path& cache_folder, uint64_t cache_bytes, uint64_t memory)
    : files(DescriptorPool::RaiseProcessLimit(), cache_folder, cache_bytes,
            std::clamp<uint64_t>(memory / 32, 32 << 20, 256 << 20)),
      helpers(OwnProgram(), 2 * UsableCores()),
      store(cache_folder, helpers, files),
      threads(UsableCores() - 1) {}

std::filesystem::path DefaultCacheFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && cache[0] == '/') return std::filesystem::path(cache) / "shardfeed";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? std::filesystem::path(home) / ".cache/shardfeed" : std::filesystem::path();
}

}  // namespace shardfeed::server
