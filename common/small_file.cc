#include "common/small_file.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "common/handle.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path, size_t largest) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t size = 1; size != 0;) {
    size = file.valid() ? read(file.get(), piece.data(), piece.size()) : -1;
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) {
      const auto code = errno == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition;
      return absl::Status(code, absl::StrCat(Printable(path.string()), ": ", ErrnoText(errno)));
    }
    text.append(piece.data(), size);
    if (text.size() > largest) return InvalidArgument(Printable(path.string()), ": it is over ", FormatSize(largest));
  }
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

absl::StatusOr<std::string> ReadSettingFile(const std::filesystem::path& path, absl::string_view setting) {
  absl::StatusOr<std::string> text = ReadSmallFile(path);
  if (text.ok()) return text;
  return InvalidArgument(text.status().message(), "; correct ", setting, ", or who may read the file");
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string ExpandHome(const std::string& path) {
  const std::string home = Variable("HOME");
  return !home.empty() && path.starts_with("~/") ? home + path.substr(1) : path;
}

}  // namespace shardfeed
