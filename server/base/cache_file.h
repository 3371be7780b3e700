// Files that many processes may read and write at once, and that may be lost or damaged at any time.
#ifndef SHARDFEED_SERVER_BASE_CACHE_FILE_H_
#define SHARDFEED_SERVER_BASE_CACHE_FILE_H_

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

// Stores `contents` under a checksum that also covers `key`, creating the folder if need be. The file appears by
// rename, so a reader sees a whole version or none.
absl::Status WriteCacheFile(const std::filesystem::path& path, absl::string_view key, absl::string_view contents);

// Empty if the file is missing, unreadable or damaged, or was written with another key.
std::optional<std::string> ReadCacheFile(const std::filesystem::path& path, absl::string_view key);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_CACHE_FILE_H_
