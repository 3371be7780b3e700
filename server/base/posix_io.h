// Reads and writes that go on after a short count or a signal. Each returns false and sets errno when it fails.
#ifndef SHARDFEED_SERVER_BASE_POSIX_IO_H_
#define SHARDFEED_SERVER_BASE_POSIX_IO_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace shardfeed::server {

// The end of the file is the error ENODATA.
bool ReadAllAt(int descriptor, uint64_t offset, std::span<std::byte> out);
bool ReadAll(int descriptor, std::span<std::byte> out);

bool WriteAll(int descriptor, std::span<const std::byte> bytes);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_POSIX_IO_H_
