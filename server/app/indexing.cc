#include "server/app/indexing.h"

#include <cstdlib>

#include "server/base/machine.h"

namespace shardfeed::server {

// There are more helpers than threads, so that a long indexing leaves some for other datasets and for reading.
Indexing::Indexing(std::filesystem::path cache_folder)
    : descriptors(DescriptorPool::RaiseProcessLimit()),
      helpers("/proc/self/exe", 2 * UsableCores()),
      store(std::move(cache_folder), helpers, descriptors),
      threads(UsableCores() - 1) {}

std::filesystem::path DefaultCacheFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && cache[0] == '/') return std::filesystem::path(cache) / "shardfeed";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? std::filesystem::path(home) / ".cache/shardfeed" : std::filesystem::path();
}

}  // namespace shardfeed::server
