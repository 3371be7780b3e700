#include "server/app/file_watch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

// Reading a pipe would empty it.
uint64_t VersionOf(const std::string& path) {
  std::error_code ignored;
  if (const auto files = TomlFilesIn(path); files.ok()) {
    return StableHash().AddText(absl::StrJoin(*files, "\n")).value();
  }
  if (!std::filesystem::is_regular_file(path, ignored)) return 0;
  const absl::StatusOr<std::string> text = ReadSmallFile(path);
  return text.ok() ? StableHash().AddText(*text).value() : 0;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> TomlFilesIn(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end; each.increment(error)) {
    const std::filesystem::path& path = each->path();
    if (path.extension() == ".toml" && !path.filename().string().starts_with('.')) files.push_back(path);
  }
  if (error) return NotFound(Printable(folder), ": ", error.message(), "; give 'include' a folder of TOML files");
  std::sort(files.begin(), files.end());
  return files;
}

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
