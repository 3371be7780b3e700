#include "server/base/cache_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "common/handle.h"
#include "common/posix_io.h"
#include "common/status.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

struct Header {
  uint64_t size;
  uint64_t checksum;
};

uint64_t Checksum(absl::string_view key, absl::string_view contents) {
  return StableHash().AddText(key).AddText(contents).value();
}

}  // namespace

absl::Status WriteCacheFile(const std::filesystem::path& path, absl::string_view key, absl::string_view contents) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) return FailedPrecondition(error.message());
  std::string temporary = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file.valid()) return FailedPrecondition(ErrnoText(errno));
  // No fsync: the checksum catches what a crash tears.
  const Header header{contents.size(), Checksum(key, contents)};
  if (WriteAll(file.get(), std::as_bytes(std::span(&header, 1))) &&
      WriteAll(file.get(), std::as_bytes(std::span(contents.data(), contents.size()))) &&
      rename(temporary.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  const int cause = errno;
  unlink(temporary.c_str());
  return FailedPrecondition(ErrnoText(cause));
}

std::optional<std::string> ReadCacheFile(const std::filesystem::path& path, absl::string_view key) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  Header header{};
  if (!file.valid() || fstat(file.get(), &info) != 0 ||
      !ReadAllAt(file.get(), 0, std::as_writable_bytes(std::span(&header, 1))) ||
      header.size != info.st_size - sizeof(header)) {
    return std::nullopt;
  }
  std::string contents(header.size, '\0');
  if (!ReadAllAt(file.get(), sizeof(header), std::as_writable_bytes(std::span(contents))) ||
      header.checksum != Checksum(key, contents)) {
    return std::nullopt;
  }
  return contents;
}

}  // namespace shardfeed::server
