#include "server/app/file_watch.h"

#include <utility>

#include "common/small_file.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

// Reading a pipe would empty it.
uint64_t VersionOf(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return 0;
  const absl::StatusOr<std::string> text = ReadSmallFile(path);
  return text.ok() ? StableHash().AddText(*text).value() : 0;
}

}  // namespace

void FileWatch::Add(const std::string& path) {
  const uint64_t version = VersionOf(path);
  files_.try_emplace(path, Versions{version, version});
}

bool FileWatch::HasSettledAfterChange() {
  bool has_changed = false;
  bool is_still = true;
  for (auto& [path, versions] : files_) {
    const uint64_t now = VersionOf(path);
    has_changed |= now != versions.read;
    is_still &= std::exchange(versions.seen, now) == now;
  }
  return has_changed && is_still;
}

}  // namespace shardfeed::server
