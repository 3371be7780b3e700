#include "server/inspection/indexing.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "server/transform/transforms.h"

namespace shardfeed::server {

namespace {

// The wheel's trampoline runs the C library's loader as the program, and gives its own path as the program's name.
std::string OwnProgram() {
  const bool is_run_by_loader = getauxval(AT_BASE) == 0;
  return is_run_by_loader || access("/proc/self/exe", X_OK) != 0 ? program_invocation_name : "/proc/self/exe";
}

}  // namespace

// There are more helpers than threads, so that a long indexing leaves some for other datasets and for reading.
Indexing::Indexing(const ServerSettings& settings)
    : files(DescriptorPool::RaiseProcessLimit(), settings.CacheFolder(), settings.CacheSize(),
            std::clamp<uint64_t>(settings.Memory() / 32, 32 << 20, 256 << 20), MappingPool::RoomFor(settings.Memory())),
      helpers(OwnProgram(), 2 * settings.Threads()),
      store(settings.CacheFolder(), helpers, files),
      threads(settings.Threads() - 1),
      encoders(MakeEncoders(store, OwnProgram(), settings.Threads())) {}

}  // namespace shardfeed::server
