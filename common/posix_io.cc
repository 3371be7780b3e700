#include "common/posix_io.h"

#include <unistd.h>

#include <cerrno>

namespace shardfeed {
namespace {

// `transfer` moves some of the bytes from the given count on, as read(2) does.
template <typename Transfer>
bool Repeat(size_t size, Transfer transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = transfer(done);
    if (moved == 0) errno = ENODATA;
    if (moved <= 0 && errno != EINTR) return false;
    if (moved > 0) done += moved;
  }
  return true;
}

}  // namespace

bool ReadAllAt(int descriptor, uint64_t offset, std::span<std::byte> out) {
  return Repeat(out.size(), [&](size_t done) {
    return pread(descriptor, out.data() + done, out.size() - done, static_cast<off_t>(offset + done));
  });
}

bool ReadAll(int descriptor, std::span<std::byte> out) {
  return Repeat(out.size(), [&](size_t done) { return read(descriptor, out.data() + done, out.size() - done); });
}

bool WriteAll(int descriptor, std::span<const std::byte> bytes) {
  return Repeat(bytes.size(), [&](size_t done) { return write(descriptor, bytes.data() + done, bytes.size() - done); });
}

}  // namespace shardfeed
