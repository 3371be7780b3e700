#ifndef SHARDFEED_COMMON_SMALL_FILE_H_
#define SHARDFEED_COMMON_SMALL_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace shardfeed {

// All of a file of settings or secrets, without a byte-order mark. Errors give the path and the cause, and no way out;
// the code is NotFound if it does not exist.
absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path, size_t largest = 16 << 20);

// The same, with a way out that names the setting.
absl::StatusOr<std::string> ReadSettingFile(const std::filesystem::path& path, absl::string_view setting);

// Empty if it is not set.
std::string Variable(const char* name);
inline bool IsSet(const char* variable) { return !Variable(variable).empty(); }

// Replaces a leading "~/" with the home folder.
std::string ExpandHome(const std::string& path);

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_SMALL_FILE_H_
