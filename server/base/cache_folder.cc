#include "server/base/cache_folder.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/base/cache_file.h"
#include "server/base/hash.h"
#include "server/base/log.h"

namespace shardfeed::server {

std::filesystem::path CacheFolder::PathOf(absl::string_view name, absl::string_view extension) const {
  if (path_.empty()) return {};
  return path_ / absl::StrFormat("%016x.%s", StableHash().AddText(name).value(), extension);
}

bool CacheFolder::Store(const std::filesystem::path& path, absl::string_view key, absl::string_view contents) {
  if (path.empty()) return false;
  const absl::Status status = WriteCacheFile(path, key, contents);
  if (!status.ok()) NoteFailure(status.message());
  return status.ok();
}

void CacheFolder::NoteFailure(absl::string_view cause) {
  if (warned_.exchange(true)) return;
  LogWarning(absl::StrCat(path_.string(), ": ", cause, ", so the next start will index the files again; ",
                          WayToCache(cause, "set --cache-dir to a folder with room")));
}

std::string WayToCache(absl::string_view cause, absl::string_view if_full) {
  const auto says = [&](const std::string& words) {
    return absl::StrContains(absl::AsciiStrToLower(cause), absl::AsciiStrToLower(words));
  };
  if (says(ErrnoText(EROFS))) {
    return "set --cache-dir to a folder that can be written, or under systemd name this one in ReadWritePaths=";
  }
  if (says(ErrnoText(EACCES))) return "give the folder to the daemon's user, or set --cache-dir to another";
  return std::string(if_full);
}

}  // namespace shardfeed::server
